"""Finds the kerntape command, and runs it."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path


class Error(RuntimeError):
    """kerntape could not do what was asked."""


def _own_folder() -> Path:
    """Where the command is if it came with this package. That need not be on PATH."""
    packages = Path(__file__).resolve().parent.parent
    if packages.match("lib*/python*/*-packages"):
        return packages.parent.parent.parent / "bin"
    if (packages.parent / "Cargo.toml").is_file() and packages.name == "python":
        return packages.parent / "target" / "release"
    # As after `pip install --target`.
    return packages / "bin"


def run(*arguments: str | os.PathLike[str]) -> subprocess.CompletedProcess[bytes]:
    own = _own_folder() / "kerntape"
    command = own if own.is_file() else shutil.which("kerntape")
    if command is None:
        raise Error("the kerntape command is neither beside this package nor on PATH")
    ended = subprocess.run([command, *arguments], capture_output=True, stdin=subprocess.DEVNULL)
    if ended.returncode != 0:
        reason = ended.stderr.decode(errors="replace").strip().removeprefix("kerntape: error: ")
        raise Error(reason or f"{command} ended with status {ended.returncode}")
    return ended
