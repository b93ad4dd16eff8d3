"""Prints where this Python's packages are, and which PyTorch it has, without importing that."""

import sys

# The working directory may hold modules with the names of those below.
sys.path = [folder for folder in sys.path if folder]

import importlib.util  # noqa: E402
import json  # noqa: E402
import os  # noqa: E402
import runpy  # noqa: E402

torch = importlib.util.find_spec("torch")
origin = torch and torch.origin
build = runpy.run_path(os.path.join(os.path.dirname(origin), "version.py")) if origin else {}
cuda = build.get("cuda")
facts = {
    "prefix": sys.prefix,
    "packages": sys.path,
    "torch_version": build.get("__version__"),
    "cuda_major": int(cuda.split(".")[0]) if cuda else None,
}
print(json.dumps(facts))
