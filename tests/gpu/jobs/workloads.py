"""The workloads. Each imports its own framework, so that a JAX job holds no PyTorch."""

import atexit
from collections.abc import Callable
from functools import partial
from typing import Any, SupportsFloat

Step = Callable[[], SupportsFloat]


def transformer(device: str, **options: Any) -> Step:
    from train import make_trainer

    return make_trainer(device, **options)


def large_transformer(device: str) -> Step:
    on_gpu = {"width": 1024, "length": 512, "batch": 32}
    return transformer(device, **(on_gpu if device == "cuda" else {}))


def data_loader(device: str) -> Step:
    import torch

    numbers = torch.utils.data.TensorDataset(torch.arange(64.0))
    loader = torch.utils.data.DataLoader(
        numbers, batch_size=8, num_workers=2, multiprocessing_context="fork"
    )
    return lambda: torch.cat([batch.to(device) for (batch,) in loader]).sum()


def collectives(device: str) -> Step:
    import torch
    import torch.distributed as dist

    on_gpu = device == "cuda"
    backend = "nccl" if on_gpu else "gloo"
    dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
    atexit.register(dist.destroy_process_group)
    values = torch.ones(1 << 20, device=device)
    gathered = torch.empty_like(values)

    def step() -> SupportsFloat:
        # With one rank, NCCL launches a kernel only for a reduction that scales.
        dist.all_reduce(values, dist.ReduceOp.AVG if on_gpu else dist.ReduceOp.SUM)
        dist.all_gather_into_tensor(gathered, values)
        total: SupportsFloat = gathered.sum()
        return total

    return step


def triton_kernel(device: str) -> Step:
    import torch
    from triton_kernel import BLOCK, halve_and_add_one

    values = torch.zeros(16 * BLOCK, device=device)

    def step() -> SupportsFloat:
        halve_and_add_one[(16,)](values, BLOCK)
        total: SupportsFloat = values.sum()
        return total

    return step


def jax_function(device: str) -> Step:
    import jax
    import jax.numpy as jnp

    matrix = jax.device_put(jnp.eye(256), jax.devices(device)[0])
    function = jax.jit(lambda x: jnp.tanh(x @ x).sum())
    return lambda: function(matrix)


def cupy_arrays(device: str) -> Step:
    import cupy
    import numpy

    arrays = cupy if device == "cuda" else numpy
    values = numpy.linspace(0, 1, 1 << 16, dtype="float32")
    return lambda: arrays.tanh(arrays.asarray(values) * 2).sum()


WORKLOADS: dict[str, Callable[[str], Step]] = {
    "eager": transformer,
    "compiled": partial(transformer, compiled=True),
    "graphs": partial(transformer, graphs=True),
    "large": large_transformer,
    "loader": data_loader,
    "nccl": collectives,
    "triton": triton_kernel,
    "jax": jax_function,
    "cupy": cupy_arrays,
}
