"""Does a trace say which code launched each piece of work?"""

from collections import Counter

from .case import Run, check
from .compare import check_same, function_name
from .jobs import kerntape
from .trace import WORK, Event, Trace


def check_origins(run: Run, workload: str, trace: Trace, work: list[Event], theirs: Trace) -> None:
    """Takes our work of one round, and torch.profiler's trace of another."""
    holders = trace.holders(work, "cpu_op", "user_annotation")
    paths = Counter(" > ".join(span.name for span in spans) for spans in holders)
    run.findings["commonest origins"] = paths.most_common(4)
    run.findings["summary"] = kerntape("summary", run.folder / "agent").splitlines()
    if workload == "eager":
        check_same("operators", operators(trace, work), operators(theirs, theirs.of(*WORK)))
    elif workload == "graphs":
        in_graphs = [event for event in work if "graph id" in event.args]
        check(in_graphs and all(it.args.get("graph node id") for it in in_graphs), "no node ids")
        launches = {it.args["correlation"]: it.name for it in trace.of("cuda_runtime")}
        names = {launches.get(event.args["correlation"]) for event in in_graphs}
        check(names == {"cudaGraphLaunch"}, f"graphs were launched by {names}")
    elif workload == "nccl":
        check_collectives(trace, work)
    elif workload == "jax":
        kernels = [
            spans for event, spans in zip(work, holders, strict=True) if event.cat == "kernel"
        ]
        in_module = [any(span.name.startswith("jit_") for span in spans) for spans in kernels]
        check(all(in_module), "a kernel lies in no XLA module")


def operators(trace: Trace, work: list[Event]) -> list[str]:
    holders = trace.holders(work, "cpu_op")
    return [
        f"{function_name(event.name)} in {[span.name for span in spans]}"
        for event, spans in zip(work, holders, strict=True)
    ]


def check_collectives(trace: Trace, work: list[Event]) -> None:
    collectives = [event.args["collective"] for event in work if "collective" in event.args]
    kinds = {(it["collective"], it["bytes"]) for it in collectives}
    check(kinds == {("AllReduce", 4 << 20), ("AllGather", 4 << 20)}, f"the collectives are {kinds}")
    numbers = sorted({it["sequence"] for it in collectives})
    check(numbers[-1] - numbers[0] + 1 == len(numbers), f"the sequence numbers are {numbers}")
    expected = {collectives[0]["communicator"]: {"rank": 0, "size": 1}}
    found = trace.process.get("communicators")
    check(found == expected, f"the communicators are {found}")
