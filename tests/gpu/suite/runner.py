"""The `run` command: gives each case a process and a time limit, and writes the results."""

import argparse
import contextlib
import dataclasses
import importlib.util
import json
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from . import capture, cheap, long, questions, right, safe
from .case import CASES, Failed, Json, Run, Skipped
from .host import BUNDLE, Host, Unusable, find_host

# In the order of running, so that the longest parts come last.
PARTS = [it.__name__.rpartition(".")[2] for it in (capture, right, safe, long, questions, cheap)]
MINUTES = 8
SECONDS_FOR_WRITING = 15
MAX_FILE_BYTES = 16 << 20
MAX_LOG_BYTES_PER_CASE = 64 << 10


def main() -> int:
    parser = argparse.ArgumentParser(description="kerntape's hardware suite")
    parser.add_argument(
        "parts",
        nargs="*",
        metavar="PART",
        help=f"{', '.join(PARTS)}, or the start of a case's name",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="an empty folder")
    parser.add_argument(
        "--minutes", type=float, default=MINUTES, help="the time for all; cases' limits scale too"
    )
    parser.add_argument("--in-process", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.in_process:
        return run_case_here(args.in_process, args.out)

    names = []
    for part in args.parts or PARTS:
        found = [name for name in CASES if name.startswith(part)]
        if not found:
            parser.error(f"no case begins with {part!r}. There are: {' '.join(CASES)}")
        names += [name for name in found if name not in names]
    if args.out.exists() and (args.out.is_file() or any(args.out.iterdir())):
        parser.error(f"{args.out} is not an empty folder")
    try:
        host = find_host()
    except Unusable as error:
        parser.exit(2, f"run: {error}\n")
    args.out.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="kerntape-suite-") as scratch:
        return run_all(names, host, args.minutes, Path(scratch), args.out)


def run_all(names: list[str], host: Host, minutes: float, scratch: Path, out: Path) -> int:
    def say(text: str) -> None:
        print(text, flush=True)
        append(out / "report.txt", f"{text}\n".encode())

    deadline = time.monotonic() + minutes * 60 - SECONDS_FOR_WRITING
    say(host.describe() + "\n")
    results: dict[str, Json] = {}
    for name in names:
        folder = scratch / name.replace("/", "-")
        folder.mkdir()
        started = time.monotonic()
        limit = min(CASES[name].seconds * minutes / MINUTES, deadline - started)
        result = results[name] = run_case(name, host, folder, limit)
        result["seconds"] = round(time.monotonic() - started, 1)

        say(f"{result['verdict']:9} {name} ({result['seconds']} s) {result.get('reason', '')}")
        for key, finding in result.get("findings", {}).items():
            say(f"{'':12}{key}: {json.dumps(finding)}")
        # Written after each case, as the machine may be taken away at any time.
        summary = {"simulated": host.simulated, "host": dataclasses.asdict(host), "cases": results}
        (out / "results.json").write_text(json.dumps(summary, indent=1))
        if (log := folder / "log.txt").exists():
            tail = log.read_bytes()[-MAX_LOG_BYTES_PER_CASE:]
            append(out / "logs.txt", f"==> {name}\n".encode() + tail)
        if (buffers := folder / capture.FILE_NAME).exists():
            append(out / capture.FILE_NAME, buffers.read_bytes()[:MAX_FILE_BYTES])

    failed = [name for name in names if results[name]["verdict"] == "failed"]
    archive([scratch / name.replace("/", "-") for name in [*failed, right.SAMPLE]], out)
    counts = Counter(result["verdict"] for result in results.values())
    where = "On the simulator" if host.simulated else f"On {host.devices[0]}"
    say(f"\n{where}: {', '.join(f'{count} {verdict}' for verdict, count in counts.items())}")
    return 1 if failed else 0


def run_case(name: str, host: Host, folder: Path, limit: float) -> Json:
    if missing := [module for module in CASES[name].needs if not importlib.util.find_spec(module)]:
        return {"verdict": "skipped", "reason": f"not installed: {', '.join(missing)}"}
    if limit <= 0:
        return {"verdict": "failed", "reason": "not run, as the suite's time was up"}
    (folder / "host.json").write_text(json.dumps(dataclasses.asdict(host)))
    with (folder / "log.txt").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, BUNDLE / "run", "--in-process", name, "--out", folder],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        status = process.wait(limit)
    except subprocess.TimeoutExpired:
        return {"verdict": "failed", "reason": f"killed after {limit:.0f} s"}
    finally:
        # The group holds the case and the jobs that it started, and nothing else.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    if status != 0:
        return {"verdict": "failed", "reason": f"the case ended with status {status}"}
    result: Json = json.loads((folder / "result.json").read_text())
    return result


def run_case_here(name: str, folder: Path) -> int:
    run = Run(Host(**json.loads((folder / "host.json").read_text())), folder)
    try:
        CASES[name].body(run)
        result: Json = {"verdict": run.verdict}
    except Skipped as skipped:
        result = {"verdict": "skipped", "reason": str(skipped)}
    except Exception as error:
        traceback.print_exc()
        reason = str(error) if isinstance(error, Failed) else repr(error)
        result = {"verdict": "failed", "reason": reason[:2000]}
    (folder / "result.json").write_text(json.dumps(result | {"findings": run.findings}))
    return 0


def archive(folders: list[Path], out: Path) -> None:
    """Keeps as many of the folders' traces as are sure to fit, the smallest first."""
    kept = {".json", ".jsonl", ".tape"}
    files = {path for folder in folders for path in folder.rglob("*") if path.suffix in kept}
    target = out / "traces.tar.gz"
    with tarfile.open(target, "w:gz", compresslevel=1) as tar:
        for path in sorted(files, key=lambda path: path.stat().st_size):
            # The compressor holds some bytes back, and a file may not shrink at all.
            if target.stat().st_size + path.stat().st_size < MAX_FILE_BYTES - (1 << 20):
                tar.add(path, path.relative_to(folders[0].parent))


def append(path: Path, data: bytes) -> None:
    with path.open("ab") as file:
        file.write(data)
