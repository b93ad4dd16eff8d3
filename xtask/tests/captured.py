"""Buffers from real GPUs must give the trace of what their job did. gpu_bundle.rs runs this."""

import ctypes
import gzip
import json
import os
import sys
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path

from suite.compare import check_known_work
from suite.jobs import Job, agent
from suite.trace import recorded

CAPTURES = sorted((Path(__file__).parents[2] / "tests/gpu/captures").glob("*.jsonl.gz"))


def read(capture):
    header, *log = map(json.loads, gzip.decompress(Path(capture).read_bytes()).splitlines())
    return header, log


def play(capture):
    """Under the agent. Each kernel's name gets an address in this process."""
    driver = ctypes.CDLL("libcuda.so.1")
    assert driver.cuInit(0) == 0
    libc = ctypes.CDLL(None)
    libc.strdup.restype = ctypes.c_size_t
    for buffer in (entry for entry in read(capture)[1] if "hex" in entry):
        data = bytes.fromhex(buffer["hex"])
        for address, name in {it["name_address"]: it["name"] for it in buffer["records"]}.items():
            places = (address, libc.strdup(name.encode()))
            data = data.replace(*(place.to_bytes(8, "little") for place in places))
        assert driver.sim_playRecords(13000, data, ctypes.c_size_t(len(data))) == 0


class Captures(unittest.TestCase):
    def test_each_gives_its_jobs_work(self):
        self.assertTrue(CAPTURES)
        for capture in CAPTURES:
            with tempfile.TemporaryDirectory() as folder:
                command = [sys.executable, __file__, capture]
                Job(command, dict(os.environ), agent(Path(folder))).finish()
                trace = recorded(Path(folder))
            trace.check_nothing_lost()
            header, log = read(capture)
            # After the first flush the job ran again, with one record for each replay.
            flushed = next(entry["time"] for entry in log if "flush" in entry)
            first_round = [event for event in trace.events if event.start_ns < flushed]
            check_known_work(replace(trace, events=first_round), header["reports"][0])
            self.assertEqual(len(trace.of("cuda_graph")), 20)


if __name__ == "__main__":
    play(sys.argv[1]) if sys.argv[1:] else unittest.main()
