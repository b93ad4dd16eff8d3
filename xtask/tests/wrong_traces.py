"""Each comparison of the hardware suite must notice a wrong trace. gpu_bundle.rs runs this."""

import tempfile
import unittest
from dataclasses import replace
from pathlib import Path

from suite.case import Failed, Run
from suite.cheap import judge
from suite.compare import check_known_work, check_like_reference
from suite.host import find_host
from suite.jobs import agent, native
from suite.right import ALL_WORK
from suite.trace import Event, recorded


def with_args(event, **args):
    return replace(event, args=event.args | args)


def changed(events, name, change):
    """Replaces the first event whose name begins with `name` by those that `change` returns."""
    index = next(index for index, event in enumerate(events) if event.name.startswith(name))
    return [*events[:index], *change(events[index]), *events[index + 1 :]]


class Comparisons(unittest.TestCase):
    def test_against_known_work(self):
        with tempfile.TemporaryDirectory() as folder:
            job = native(Run(find_host(), Path(folder)), ALL_WORK, agent(Path(folder)))
            report = job.report()
            job.finish()
            trace = recorded(Path(folder))
        check_known_work(trace, report)
        for name, change, complaint in [
            ("spin", lambda it: [], "Missing"),
            ("spin", lambda it: [it, it], "Extra"),
            ("spin", lambda it: [with_args(it, grid=[9, 9, 9])], "9, 9, 9"),
            ("spin", lambda it: [with_args(it, stream=999)], "streams differ"),
            ("spin", lambda it: [replace(it, duration_ns=None)], "no length"),
            ("spin", lambda it: [replace(it, duration_ns=15_000)], "spins of"),
            ("Memcpy", lambda it: [with_args(it, bytes=1)], "'bytes': 1}"),
            ("Memset", lambda it: [with_args(it, value=77)], "'value': 77"),
            ("cuMemsetD8", lambda it: [], "no launch"),
            ("Context Sync", lambda it: [], "waits are missing"),
        ]:
            with self.subTest(complaint), self.assertRaisesRegex(Failed, complaint):
                check_known_work(replace(trace, events=changed(trace.events, name, change)), report)

    def test_against_torch_profiler(self):
        def work(fill, copy):
            shape = {"grid": [1, 1, 1], "block": [32, 1, 1]}
            return [
                Event("kernel", fill, 0, 2_000, 7, shape),
                Event("kernel", "gemm", 0, 100_000, 7, shape),
                Event("gpu_memcpy", copy, 0, 500, 7, {"bytes": 64}),
            ]

        ours = work("void at::(anonymous namespace)::fill<A<4> >(int)", "Memcpy HtoD (A -> B)")
        for spelling in [
            "void at::(anonymous namespace)::fill<A<(int)4>>(int)",
            "_ZN2at12_GLOBAL__N_14fillI1AILi4EEEEvi",
        ]:
            theirs = work(spelling, "Memcpy HtoD (Unknown -> B)")
            check_like_reference(ours, theirs)
        for name, length, gap in [("void", 3_000, 1_000), ("gemm", 102_000, 2_000)]:
            close = changed(ours, name, lambda it, ns=length: [replace(it, duration_ns=ns)])
            self.assertEqual(check_like_reference(close, theirs)["widest gap in ns"], gap)
        for name, change, complaint in [
            ("gemm", lambda it: [it, it], "counts"),
            ("gemm", lambda it: [replace(it, name="gemv")], "gemv"),
            ("Memcpy", lambda it: [with_args(it, bytes=65)], "HtoD 65"),
            ("void", lambda it: [replace(it, duration_ns=3_001)], "durations"),
            ("gemm", lambda it: [replace(it, duration_ns=102_001)], "durations"),
        ]:
            with self.subTest(complaint), self.assertRaisesRegex(Failed, complaint):
                check_like_reference(changed(ours, name, change), theirs)

    def test_a_missed_target_fails_on_hardware(self):
        run = Run(replace(find_host(), devices=["A GPU"]), Path())
        judge(run, {"met": (1.0, 2.0, 0.5)})
        self.assertEqual(run.verdict, "passed")
        with self.assertRaisesRegex(Failed, "^missed: slow$"):
            judge(run, {"met": (1.0, 2.0, 0.5), "slow": (1.1, 2.0, 0.5)})


unittest.main()
