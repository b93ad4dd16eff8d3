"""Run by `cargo xtask test --full`, on the simulator, with pandas and Polars."""

import gc
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import gpu

import kerntape

RUN = Path("-007 [a]%20")


def setUpModule() -> None:
    global trace
    with kerntape.profile() as profiler:
        for count in 2, 3:
            with kerntape.span("forward"):
                gpu.launch(count)
            profiler.step()
    trace = profiler.trace
    RUN.mkdir()
    trace.write_tape(RUN / "a.tape")


class Load(unittest.TestCase):
    def test_both_libraries_get_exact_times_and_every_table(self) -> None:
        starts = sorted(event.start_ns for event in trace.gpu.events)
        self.assertEqual(len(starts), 5)
        for frames in "pandas", "polars":
            tables = kerntape.load(RUN, frames)
            kernels = tables["kernels"]
            self.assertEqual(type(kernels).__module__.split(".")[0], frames)
            self.assertEqual(sorted(kernels["start_ns"]), starts)
            self.assertEqual(set(kernels["run"]), {RUN.name})
            self.assertEqual({str(rank) for rank in kernels["rank"]} - {"None", "<NA>"}, set())
            lengths = {name: len(frame) for name, frame in tables.items()}
            self.assertEqual((len(lengths), lengths["processes"], lengths["copies"]), (11, 1, 0))

    def test_a_part_is_chosen_and_an_export_is_read_in_place(self) -> None:
        self.assertEqual(len(kerntape.load(RUN, steps=1)["kernels"]), 3)
        subprocess.run(["kerntape", "export", "-o", "a.parquet", "--", RUN], check=True)
        self.assertEqual(len(kerntape.load("a.parquet")["kernels"]), 5)
        self.assertRaisesRegex(ValueError, "whole", kerntape.load, "a.parquet", steps=1)

    def test_a_cut_tape_is_a_warning(self) -> None:
        Path("cut.tape").write_bytes((RUN / "a.tape").read_bytes()[:-3])
        self.assertWarns(UserWarning, kerntape.load, "cut.tape")

    def test_mistakes_are_named_and_no_file_is_left(self) -> None:
        self.addCleanup(setattr, tempfile, "tempdir", None)
        tempfile.tempdir = tempfile.mkdtemp(dir=os.getcwd())
        self.assertRaisesRegex(kerntape.Error, "missing", kerntape.load, "missing")
        self.assertRaisesRegex(kerntape.Error, "rank 4", kerntape.load, RUN, ranks=4)
        self.assertRaisesRegex(ValueError, "polars", kerntape.load, RUN, "arrow")
        self.assertRaises(KeyError, lambda: kerntape.load(RUN)["kernel"])
        gc.collect()
        self.assertEqual(os.listdir(tempfile.tempdir), [])


unittest.main()
