"""Trains MODEL on CPU tensors and prints its losses. TREE gets torch.profiler's operators."""

import contextlib
import json
import sys

import gpu
import torch
from torch import nn


class Launch(torch.autograd.Function):
    """An operator and a backward node that each launch a kernel, of 1 block and of 2."""

    @staticmethod
    def forward(_, values):
        gpu.enqueue(1, 1000, blocks=1)
        return values.clone()

    @staticmethod
    def backward(_, gradient):
        gpu.enqueue(1, 1000, blocks=2)
        return gradient


class Residual(nn.Module):
    def __init__(self, before, after):
        super().__init__()
        stride = after // before

        def convolution(inputs, size, stride):
            layer = nn.Conv2d(inputs, after, size, stride, size // 2, bias=False)
            return nn.Sequential(layer, nn.BatchNorm2d(after))

        self.body = nn.Sequential(
            convolution(before, 3, stride), nn.ReLU(), convolution(after, 3, 1)
        )
        self.shortcut = convolution(before, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, values):
        return (self.body(values) + self.shortcut(values)).relu()


def resnet():
    widths = [8, 8, 8, 16, 16, 32, 32, 64, 64]
    blocks = map(Residual, widths, widths[1:])
    stem = nn.Conv2d(3, 8, 7, 2, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)
    return nn.Sequential(*stem, *blocks, *head), torch.randn(24, 3, 32, 32)


def transformer():
    layers = [nn.TransformerEncoderLayer(32, 4, 64, batch_first=True) for _ in range(2)]
    model = nn.Sequential(nn.Embedding(100, 32), *layers, nn.Flatten(), nn.Linear(32 * 8, 10))
    return model, torch.randint(100, (24, 8))


def paths(events, above=""):
    """From the profiler's own tree, as older releases round the times in their traces."""
    for event in events:
        number = getattr(event.extra_fields, "sequence_number", -1)
        yield above + event.name, number if number >= 0 else None
        yield from paths(event.children, f"{above}{event.name}/")


def main(name, tree=None):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    gpu.launch(0)
    model, inputs = globals()[name]()
    samples = torch.utils.data.TensorDataset(inputs, torch.randint(10, (24,)))
    loader = torch.utils.data.DataLoader(samples, batch_size=4, num_workers=1)
    optimizer = torch.optim.AdamW(model.parameters())
    cpu = [torch.profiler.ProfilerActivity.CPU]
    profiler = torch.profiler.profile(activities=cpu) if tree else contextlib.nullcontext()
    with profiler, torch.profiler.record_function("epoch"):
        for batch, labels in loader:
            loss = nn.functional.cross_entropy(Launch.apply(model(batch)), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(loss.item().hex())
    gpu.wait()
    if tree:
        roots = profiler.profiler.kineto_results.experimental_event_tree()
        with open(tree, "w") as file:
            json.dump(list(paths(roots)), file)


if __name__ == "__main__":
    main(*sys.argv[1:])
