"""Drives libprobe.so, a bare CUPTI client. Its commands are in probe/src/lib.rs."""

import json
import socket
from pathlib import Path

from .case import Json, Run, check
from .host import BUNDLE
from .jobs import Tool

ATTACH = ["subscribe", "system-thread-ids", "register"]
KERNELS = ["enable kernel"]
WORK = ["enable kernel copy peer-copy memset wait"]
# What the agent asks for: the work, and the calls that explain time.
LISTED = [*WORK, "calls Launch Memcpy Memset Synchronize WaitEvent alloc Alloc Free Load"]
EVERYTHING = [*WORK, "enable runtime driver"]
PAUSE = "disable kernel copy peer-copy memset wait runtime driver"


class Probe(Tool):
    def __init__(self, run: Run, setup: list[str], log: Path | None = None, detail: bool = False):
        """Without a log it discards every buffer unread."""
        ours, self._theirs = socket.socketpair()
        ours.settimeout(20)
        self._channel = ours.makefile("rw")
        self._log, self._bytes_read = log, 0
        self.descriptors = [self._theirs.fileno()]
        self.variables = {
            "CUDA_INJECTION64_PATH": str(BUNDLE / "libprobe.so"),
            "PROBE_CUPTI": run.host.libcupti,
            "PROBE_SETUP": "\n".join([*ATTACH, *setup]),
            "PROBE_SOCKET": str(self._theirs.fileno()),
        }
        if log:
            self.variables["PROBE_LOG"] = str(log)
        if detail:
            self.variables["PROBE_DETAIL"] = "1"

    def attempt(self, command: str) -> Json:
        """The answer has "error" if CUPTI refused. The job must have started."""
        self._theirs.close()
        print(command, file=self._channel, flush=True)
        line = self._channel.readline()
        check(line, f"the job died during {command!r}")
        answer: Json = json.loads(line)
        return answer

    def do(self, command: str) -> Json:
        answer = self.attempt(command)
        check("error" not in answer, f"{command}: {answer.get('error')}")
        return answer

    def new_buffers(self) -> list[Json]:
        """Those that have come back since this was last asked."""
        if not self._log or not self._log.exists():
            return []
        with self._log.open("rb") as log:
            log.seek(self._bytes_read)
            lines = [line for line in log if line.endswith(b"\n")]
        self._bytes_read += sum(map(len, lines))
        return [entry for entry in map(json.loads, lines) if "records" in entry]


def records(buffers: list[Json]) -> list[Json]:
    return [record for buffer in buffers for record in buffer["records"]]


def totals(buffers: list[Json]) -> dict[str, int]:
    keys = ["timed_kernels", "untimed_kernels", "graphs"]
    return {key: sum(buffer[key] for buffer in buffers) for key in keys}
