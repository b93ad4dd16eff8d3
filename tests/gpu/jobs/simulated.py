"""Gives a job on CPU tensors a little work on the simulator, so that it leaves a trace."""

import ctypes
from collections.abc import Callable


def open_gpu(libcupti: str) -> Callable[[], None]:
    """Returns a function that runs one kernel. Call this before PyTorch loads NVIDIA's libcupti."""
    driver = ctypes.CDLL("libcuda.so.1")
    ctypes.CDLL(libcupti)

    def call(function: str, *arguments: object) -> None:
        if status := driver[function](*arguments):
            raise RuntimeError(f"{function} failed with {status}")

    context, module, kernel = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuModuleLoadData", ctypes.byref(module), b".entry stand_in() { ret; }")
    call("cuModuleGetFunction", ctypes.byref(kernel), module, b"stand_in")

    def run_kernel() -> None:
        grid = block = (1, 1, 1)
        call("cuLaunchKernel", kernel, *grid, *block, 0, None, None, None)
        call("cuCtxSynchronize")

    return run_kernel
