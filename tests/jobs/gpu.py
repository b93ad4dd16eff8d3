"""The driver API through ctypes, for tests whose job is a few lines of Python."""

import ctypes
import glob
import os
import time
from ctypes import byref, c_int, c_uint64, c_void_p

PTX = (
    b".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry spin(.param .u64 ns) { ret; }"
)

driver = None
kernel = c_void_p()


def call(function, *arguments):
    result = getattr(driver, function)(*arguments)
    assert result == 0, f"{function} gave {result}"


def init():
    """Start the driver, as a launcher does, and return its result."""
    global driver
    driver = ctypes.CDLL("libcuda.so.1")
    return driver.cuInit(0)


def start():
    assert init() == 0
    device, context, module = c_int(), c_void_p(), c_void_p()
    call("cuDeviceGet", byref(device), 0)
    call("cuDevicePrimaryCtxRetain", byref(context), device)
    call("cuCtxSetCurrent", context)
    call("cuModuleLoadData", byref(module), PTX)
    call("cuModuleGetFunction", byref(kernel), module, b"spin")


def launch(count=1, blocks=1):
    """Run kernels of a microsecond, and wait for them."""
    if not kernel:
        start()
    nanoseconds = c_uint64(1000)
    parameters = (c_void_p * 1)(ctypes.addressof(nanoseconds))
    for _ in range(count):
        call("cuLaunchKernel", kernel, blocks, 1, 1, 32, 1, 1, 0, None, parameters, None)
    call("cuCtxSynchronize")


def loaded_cuptis():
    with open("/proc/self/maps") as maps:
        return sorted({line.split()[-1] for line in maps if "libcupti" in line})


def await_tape():
    """Wait until the agent, on its own timer, has written some events."""
    deadline = time.monotonic() + 60
    tapes = os.path.join(os.environ["KERNTAPE_OUTPUT"], f"*-{os.getpid()}.tape")
    while not any(os.path.getsize(tape) for tape in glob.glob(tapes)):
        assert time.monotonic() < deadline, "no tape was written"
        time.sleep(0.02)
    time.sleep(1)
