"""Starting the programs under test, with or without a tool attached."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .case import Failed, Json, Run, check
from .host import BUNDLE

# How many steps a framework's round has on the simulator, and so how many kernels.
REHEARSED_STEPS = 2


@dataclass
class Tool:
    """What attaches a profiler to a job. The empty one leaves it untraced."""

    variables: dict[str, str] = field(default_factory=dict)
    descriptors: Sequence[int] = ()


def agent(output: Path, **options: str) -> Tool:
    preload = {"LD_PRELOAD": str(BUNDLE / "libkerntape.so"), "KERNTAPE_OUTPUT": str(output)}
    return Tool(preload | {f"KERNTAPE_{name.upper()}": value for name, value in options.items()})


class Job:
    """A running program that prints a line of JSON when it is ready, and one for each request."""

    def __init__(self, command: Sequence[str | Path], environment: dict[str, str], tool: Tool):
        print("$", *(f"{name}={value!r}" for name, value in tool.variables.items()), *command)
        sys.stdout.flush()
        self.started_ns = time.time_ns()
        self.process = subprocess.Popen(
            command,
            env=environment | tool.variables,
            pass_fds=tool.descriptors,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def report(self) -> Json:
        assert self.process.stdout
        # Libraries print lines of their own.
        while line := self.process.stdout.readline():
            if line.startswith('{"'):
                report: Json = json.loads(line)
                return report
        raise Failed(f"the job ended early, with status {self.process.wait()}: see logs.txt")

    def ask(self, request: str = "plain") -> Json:
        print(request, file=self.process.stdin, flush=True)
        return self.report()

    def finish(self, expected_status: int = 0) -> str:
        """Waits for its end, and returns the rest of its output."""
        output = self.process.communicate()[0]
        status = self.process.returncode
        check(status == expected_status, f"the job ended with {status}, not {expected_status}")
        return output


def native(run: Run, command: str, tool: Tool | None = None, name_cupti: bool = True) -> Job:
    """Starts one of the bundle's programs, which bring no libcupti of their own."""
    program, *arguments = command.split()
    cupti = {"KERNTAPE_CUPTI": run.host.libcupti} if name_cupti else {}
    return Job([BUNDLE / program, *arguments], os.environ | cupti, tool or Tool())


def framework(run: Run, workload: str, steps: int, tool: Tool | None = None) -> Job:
    """Starts a workload of jobs/workloads.py. The simulator cannot run those, so the CPU does."""
    environment = os.environ | {
        # Shared between runs, so that they compile once and choose the same kernels.
        "TORCHINDUCTOR_CACHE_DIR": str(run.folder.parent / "inductor"),
        "TRITON_CACHE_DIR": str(run.folder.parent / "triton"),
        "CUPY_CACHE_DIR": str(run.folder.parent / "cupy"),
        "XLA_FLAGS": "--xla_gpu_autotune_level=0",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "NCCL_SOCKET_IFNAME": "lo",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    arguments = [workload, str(steps)]
    if run.host.simulated:
        run.verdict = "rehearsed"
        environment |= {"TRITON_INTERPRET": "1", "OMP_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu"}
        arguments = [workload, str(REHEARSED_STEPS), run.host.libcupti]
    return Job([sys.executable, BUNDLE / "jobs/serve.py", *arguments], environment, tool or Tool())


def kerntape(*arguments: str | Path) -> str:
    command = [BUNDLE / "kerntape", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
