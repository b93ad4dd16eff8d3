"""What the suite runs on."""

import ctypes
import os
import platform
import re
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent.parent
FRAMEWORKS = re.compile(r"torch|triton|jax|cupy.*|nvidia-(nccl|cuda-cupti).*")


class Unusable(Exception):
    """The suite cannot run here."""


@dataclass(frozen=True)
class Host:
    devices: list[str]
    driver_cuda: int
    libcupti: str
    versions: dict[str, str]

    @property
    def simulated(self) -> bool:
        return self.devices[0] == "Simulated GPU"

    def describe(self) -> str:
        source = f"HARDWARE: {', '.join(self.devices)}"
        if self.simulated:
            source = "SIMULATOR: no result or figure here comes from a GPU"
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        cuda = f"{self.driver_cuda // 1000}.{self.driver_cuda % 1000 // 10}"
        return f"{source}\nDriver for CUDA {cuda}, {self.libcupti}\n{versions}"


def find_host() -> Host:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise Unusable(f"there is no CUDA driver: {error}") from error
    if status := driver.cuInit(0):
        raise Unusable(f"there is no GPU: cuInit failed with {status}")
    version, count, device = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    driver.cuDeviceGetCount(ctypes.byref(count))
    devices = []
    for ordinal in range(count.value):
        name = ctypes.create_string_buffer(256)
        driver.cuDeviceGet(ctypes.byref(device), ordinal)
        driver.cuDeviceGetName(name, len(name), device)
        devices.append(name.value.decode())

    versions = {"Python": platform.python_version(), "glibc": platform.libc_ver()[1]}
    for package in metadata.distributions():
        if FRAMEWORKS.fullmatch((package.name or "").replace("_", "-")):
            versions[package.name] = package.version
    libcupti = find_libcupti(version.value // 1000, devices[0] == "Simulated GPU")
    return Host(devices, version.value, libcupti, versions)


def find_libcupti(driver_major: int, simulated: bool) -> str:
    """The copy for the probe and for the jobs that bring none: PyTorch's, if it is here."""
    if chosen := os.environ.get("KERNTAPE_CUPTI"):
        return chosen
    places = [(folder, ".") for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":")]
    if not simulated:
        toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
        wheels = [(folder, "nvidia/*/lib") for folder in sys.path]
        places = [*wheels, *places, (toolkit, "lib64"), (toolkit, "extras/CUPTI/lib64")]
    for root, folders in places:
        for major in range(driver_major, 10, -1):
            for path in sorted(Path(root).glob(f"{folders}/libcupti.so.{major}*")):
                return str(path.absolute())
    raise Unusable("there is no libcupti: name one in KERNTAPE_CUPTI")
