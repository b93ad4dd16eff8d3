"""The driver API through ctypes, for tests whose job is a few lines of Python."""

import ctypes
import glob
import json
import os
import subprocess
import threading
import time
from ctypes import byref, c_int, c_uint64, c_void_p

PTX = (
    b".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry spin(.param .u64 ns) { ret; }"
)

FIRST_FOLDER = os.getcwd()

driver = None
context, kernel = c_void_p(), c_void_p()
named = {}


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
    device, module = c_int(), c_void_p()
    call("cuDeviceGet", byref(device), 0)
    call("cuDevicePrimaryCtxRetain", byref(context), device)
    call("cuCtxSetCurrent", context)
    call("cuModuleLoadData", byref(module), PTX)
    call("cuModuleGetFunction", byref(kernel), module, b"spin")


def use_kernel(name):
    """Launch this one from now on. The simulator finds any name in an image that is not PTX."""
    module = c_void_p()
    if name not in named:
        named[name] = c_void_p()
        call("cuModuleLoadData", byref(module), b"")
        call("cuModuleGetFunction", byref(named[name]), module, name.encode())
    kernel.value = named[name].value


def enqueue(count, nanoseconds, blocks=1, stream=None):
    if not kernel:
        start()
    call("cuCtxSetCurrent", context)
    length = c_uint64(nanoseconds)
    parameters = (c_void_p * 1)(ctypes.addressof(length))
    for _ in range(count):
        call("cuLaunchKernel", kernel, blocks, 1, 1, 32, 1, 1, 0, stream, parameters, None)


def wait():
    call("cuCtxSynchronize")


def launch(count=1, blocks=1):
    """Run kernels of a microsecond, and wait for them."""
    enqueue(count, 1000, blocks)
    wait()


def new_stream():
    stream, non_blocking = c_void_p(), 1
    call("cuStreamCreate", byref(stream), non_blocking)
    return stream


def in_background(work):
    """Repeat `work` on another thread until the process ends."""

    def repeat():
        while True:
            work()

    threading.Thread(target=repeat, daemon=True).start()


def loaded_cuptis():
    with open("/proc/self/maps") as maps:
        return sorted({line.split()[-1] for line in maps if "libcupti" in line})


def has_tape():
    tapes = os.path.join(FIRST_FOLDER, os.environ["KERNTAPE_OUTPUT"], f"*-{os.getpid()}.tape")
    return any(os.path.getsize(tape) for tape in glob.glob(tapes))


def status(kerntape):
    """What that command says of the job's first process."""
    answer = subprocess.check_output([kerntape, "ctl", "status", "--json", "out"])
    return json.loads(answer)["rows"][0]


def await_that(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def await_tape():
    """Wait until the agent, on its own timer, has written some events."""
    await_that(has_tape)
    time.sleep(1)
