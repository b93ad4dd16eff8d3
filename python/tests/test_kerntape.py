"""Run by `cargo xtask test`, on the simulator."""

import asyncio
import doctest
import gc
import json
import multiprocessing
import re
import sys
import tempfile
import threading
import unittest
from pathlib import Path

import gpu

import kerntape
from kerntape import Kind, Schedule, profile, span


def load_tests(loader, tests, pattern):
    for module in (kerntape, kerntape._events, kerntape._profile):
        tests.addTests(doctest.DocTestSuite(module, extraglobs={"kerntape": kerntape}))
    return tests


def kernels(trace, name):
    return [piece.gpu.kernels for piece in trace.spans(name)]


class Spans(unittest.TestCase):
    def test_the_tree_has_each_spans_work(self):
        @span("inner", Kind.OPERATOR)
        def inner(count):
            """Its text."""
            gpu.launch(count)
            return count

        with profile() as profiler, span("outer"):
            self.assertEqual(inner(1) + inner(count=2), 3)
        (outer,) = profiler.trace.roots
        self.assertEqual([(s.kind, s.gpu.kernels) for s in outer.children], [(0, 1), (0, 2)])
        self.assertEqual((outer.gpu.time_ns, outer.gpu.bytes_to_host), (3000, 0))
        self.assertEqual({(e.kind, e.name) for e in outer.gpu.events}, {("kernel", "spin")})
        self.assertEqual((inner.__doc__, profiler.trace.why_no_gpu), ("Its text.", None))
        self.assertRegex(str(profiler.trace), r"^outer: .*kernels: 3.*\n  inner: ")

    def test_any_name_and_field_stays_text(self):
        class Tensor:
            shape = (2, 3)

        name = 'a "name"\\\n\0 é'
        fields = {"name": name, "nan": float("nan"), "list": [1, None], "tensor": Tensor()}
        with profile() as profiler:
            with span(name), span("half \ud800"), span("fields", **fields):
                kerntape.mark(name, path=Path("/a"), keys={(1, 2): 3})
            kerntape.counter("loss", 2)
        trace = profiler.trace
        self.assertEqual([s.name for s in trace.spans()], [name, "half \\ud800", "fields"])
        expected = fields | {"nan": "nan", "tensor": "Tensor[2, 3]"}
        self.assertEqual(trace.span("fields").fields, expected)
        self.assertEqual(trace.marks[0].fields, {"path": "/a", "keys": "{(1, 2): 3}"})
        self.assertEqual(trace.counter("loss")[0][1], 2.0)
        with tempfile.TemporaryDirectory() as folder:
            trace.write_chrome(Path(folder) / "trace.json")
            events = json.loads((Path(folder) / "trace.json").read_text())["traceEvents"]
        self.assertIn(expected, [event["args"].get("fields") for event in events])

    def test_an_exception_ends_the_span_and_goes_on(self):
        with self.assertRaises(ZeroDivisionError), profile() as profiler, span("fails"):
            raise ZeroDivisionError
        self.assertIsNotNone(profiler.trace.span("fails").duration_ns)

    def test_a_decorated_function_can_recurse_and_run_on_two_threads(self):
        first_in, second_in, first_out = (threading.Event() for _ in range(3))

        @span("work")
        def work(entered, leave_after, depth=0):
            if depth:
                return work(entered, leave_after, depth - 1)
            entered.set()
            leave_after.wait()

        with profile() as profiler:
            first = threading.Thread(target=work, args=(first_in, second_in))
            second = threading.Thread(target=work, args=(second_in, first_out, 1))
            first.start(), first_in.wait(), second.start(), first.join()
            first_out.set(), second.join()
        spans = sorted(profiler.trace.spans(), key=lambda s: s.start_ns + s.duration_ns)
        ends = [(s.thread, bool(s.parent)) for s in spans]
        threads = first.native_id, second.native_id
        self.assertEqual(ends, [(threads[0], False), (threads[1], True), (threads[1], False)])

    def test_generators_and_coroutines_get_only_their_own_work(self):
        @span("generator")
        def generate():
            gpu.launch(1)
            gpu.launch((yield))
            return "end"

        def task(count):
            @span(f"task {count}")
            async def run():
                for _ in range(2):
                    gpu.launch(count)
                    await asyncio.sleep(0)
                return count

            return run()

        async def both():
            return await asyncio.gather(task(1), task(2))

        with profile() as profiler:
            generator = generate()
            next(generator), gpu.launch(9)
            with self.assertRaisesRegex(StopIteration, "end"):
                generator.send(2)
            self.assertEqual(asyncio.run(both()), [1, 2])
        self.assertEqual(kernels(profiler.trace, "generator"), [1, 2])
        self.assertEqual(kernels(profiler.trace, "task 2"), [2, 2, 0])

    def test_spans_leak_nothing(self):
        name = "".join(["a ", "name"])

        def counts():
            gc.collect()
            return sys.getrefcount(name), sys.getrefcount(span), sys.getallocatedblocks() // 1000

        before = counts()
        for _ in range(20_000):
            with span(name), span(name, n=1):
                pass
        self.assertEqual(counts()[:2], before[:2])
        self.assertLessEqual(counts()[2], before[2] + 1)

    def test_the_kinds_are_those_of_the_header(self):
        header = (Path(__file__).parents[2] / "agent/preload/include/kerntape.h").read_text()
        names = re.findall(r"^ +KERNTAPE_SPAN_KIND_(\w+)", header, re.MULTILINE)
        self.assertEqual([(kind, kind.name) for kind in Kind], list(enumerate(names)))


class Profiles(unittest.TestCase):
    def test_the_callback_gets_each_cycle_off_the_jobs_thread(self):
        seen = []

        def on_trace(trace):
            seen.append((trace.gpu.kernels, threading.current_thread() is threading.main_thread()))

        cycle = Schedule(skip_first=1, closed=1, ready=1, record=2, repeat=2)
        with profile(schedule=cycle, on_trace=on_trace):
            for step in range(12):
                gpu.launch(step)
                kerntape.step()
        self.assertEqual(seen, [(3 + 4, False), (7 + 8, False)])

    def test_a_callbacks_exception_comes_out_of_stop(self):
        with self.assertRaises(ZeroDivisionError), profile(on_trace=lambda _: 1 / 0) as profiler:
            gpu.launch(1)
        self.assertEqual(profiler.trace.gpu.kernels, 1)

    def test_snapshots_timing_and_settings(self):
        profiler = profile(keep="8MiB", timeout=3, no_json=True)
        self.assertRegex(str(profiler), "(?s)keep: 8.0 MiB.*no-json: true.*timeout: 3s")
        for _ in range(2):
            with profiler:
                for batch in profiler.load([2, 3]):
                    gpu.launch(batch)
                    profiler.step(samples=batch)
                self.assertEqual(profiler.snapshot(float("inf")).gpu.kernels, 5)
            timing = profiler.timing()
            self.assertEqual((timing.steps, timing.samples), (2, 5))
            self.assertTrue(0 < timing.loading.total_ns < timing.step.total_ns)
            self.assertIn("samples/s", str(timing))

    def test_work_outlives_its_trace(self):
        with profile() as profiler:
            gpu.launch(2)
        work = profiler.trace.gpu
        del profiler
        gc.collect()
        self.assertEqual(len(work.events), 2)

    def test_forked_workers_leave_the_profile_alone(self):
        def work():
            for _ in range(10_000):
                with span("child's"):
                    kerntape.step()

        with profile() as profiler, span("parent's"):
            worker = multiprocessing.get_context("fork").Process(target=work)
            worker.start(), worker.join()
        self.assertEqual((worker.exitcode, len(profiler.trace.spans())), (0, 1))

    def test_misuse_is_a_clear_error(self):
        with profile(gpu=False) as profiler:
            for misuse, error, message in [
                (profile().start, kerntape.Error, "another kerntape profiler"),
                (profiler.start, kerntape.Error, "another kerntape profiler"),
                (profile().step, kerntape.Error, "not been started"),
                (lambda: profiler.trace, kerntape.Error, "until the profiler stops"),
                (lambda: span(print), TypeError, "needs a name"),
                (lambda: span("a", 99), ValueError, "not a valid Kind"),
                (lambda: profile(schedule=Schedule.steps(5, 2)), ValueError, "record cannot"),
            ]:
                self.assertRaisesRegex(error, message, misuse)
            span("never entered").__exit__(None, None, None)
            profiler.stop()
        self.assertRaisesRegex(kerntape.Error, "stopped already", profiler.stop)
        self.assertRaisesRegex(kerntape.Error, "keep is", profile(keep="lots").start)
        self.assertRaisesRegex(kerntape.Error, "/nowhere", profiler.trace.write_tape, "/nowhere/a")
        self.assertIn("leave the GPU alone", profiler.trace.why_no_gpu)
