"""A run's tables as data frames."""

from __future__ import annotations

import os
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from . import _command


def _pandas(table: Path) -> Any:
    import pandas
    import pyarrow.dataset

    keys = pyarrow.schema([("run", pyarrow.string()), ("rank", pyarrow.int64())])
    folders = pyarrow.dataset.partitioning(keys, flavor="hive")
    # By default a column with a null becomes floats, which cannot hold a time in nanoseconds.
    return pandas.read_parquet(table, partitioning=folders, dtype_backend="numpy_nullable")


def _polars(table: Path) -> Any:
    import polars

    files, keys = sorted(table.glob("*/*/*.parquet")), {"run": polars.String, "rank": polars.Int64}
    return polars.read_parquet(files, hive_partitioning=True, hive_schema=keys, glob=False)


class Tables(Mapping[str, Any]):
    """Data frames by name, such as "kernels". Each is read when it is first asked for."""

    def __init__(self, folder: Path, read: Callable[[Path], Any]) -> None:
        self._paths = {path.name: path for path in sorted(folder.iterdir()) if path.is_dir()}
        self._read = read
        self._frames: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._frames:
            self._frames[name] = self._read(self._paths[name])
        return self._frames[name]

    def __contains__(self, name: object) -> bool:
        return name in self._paths

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    def __repr__(self) -> str:
        return f"<kerntape.Tables: {', '.join(self)}>"


def load(
    path: str | os.PathLike[str],
    frames: Literal["pandas", "polars"] = "pandas",
    *,
    ranks: int | str | None = None,
    steps: int | str | None = None,
) -> Tables:
    """The tables of a run's folder, of any trace that kerntape reads, or of a Parquet export.

    frames:       whose data frames to make. pandas also needs pyarrow.
    ranks, steps: only these, as the command takes them: 3, or "0,4-7".
    """
    read = {"pandas": _pandas, "polars": _polars}.get(frames)
    if read is None:
        raise ValueError(f'frames is {frames!r}, and not "pandas" or "polars"')
    path = Path(path).absolute()
    part = [f"--{key}={it}" for key, it in [("ranks", ranks), ("steps", steps)] if it is not None]
    if path.suffix == ".parquet":
        if part:
            raise ValueError("an export is loaded whole: filter its frames")
        return Tables(path, read)

    scratch = Path(tempfile.mkdtemp(prefix="kerntape-", suffix=".parquet"))
    try:
        said = _command.run("export", "--output", scratch, *part, path).stderr
    except BaseException:
        shutil.rmtree(scratch)
        raise
    tables = Tables(scratch, read)
    weakref.finalize(tables, _remove, scratch, os.getpid())
    for line in said.decode(errors="replace").splitlines():
        if line.startswith("kerntape: warning: "):
            warnings.warn(line.removeprefix("kerntape: warning: "), stacklevel=2)
    return tables


def _remove(scratch: Path, owner: int) -> None:
    """A forked child leaves its parent's files."""
    if os.getpid() == owner:
        shutil.rmtree(scratch, ignore_errors=True)
