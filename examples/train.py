"""Trains a small transformer to continue arithmetic sequences, on CPU tensors if there is no GPU.

Record it with: kerntape run -- python examples/train.py [--compile] [--graphs]
"""

import argparse
from collections.abc import Callable

import torch
from torch import Tensor, nn

VOCABULARY = 64


class Transformer(nn.Module):
    def __init__(self, width: int, length: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, width)
        self.positions = nn.Parameter(torch.zeros(length, width))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0.0, batch_first=True)
            for _ in range(2)
        )
        self.head = nn.Linear(width, VOCABULARY)
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(length))

    def forward(self, sequences: Tensor) -> Tensor:
        """The loss in predicting each token from those before it."""
        hidden = self.tokens(sequences[:, :-1]) + self.positions
        for layer in self.layers:
            hidden = layer(hidden, src_mask=self.mask, is_causal=True)
        logits = self.head(hidden)
        return nn.functional.cross_entropy(logits.flatten(0, 1), sequences[:, 1:].flatten())


def make_trainer(
    device: str,
    *,
    width: int = 64,
    length: int = 32,
    batch: int = 16,
    compiled: bool = False,
    graphs: bool = False,
) -> Callable[[], Tensor]:
    """Returns a function that trains on one new batch and returns its loss."""
    torch.manual_seed(0)
    on_gpu = device == "cuda"
    graphs = graphs and on_gpu
    model = Transformer(width, length).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.2 / width, capturable=graphs)
    forward = torch.compile(model) if compiled else model
    # A graph always reads the same addresses, so each batch is copied here.
    sequences = torch.zeros(batch, length + 1, dtype=torch.long, device=device)

    def update() -> Tensor:
        optimizer.zero_grad()
        loss = forward(sequences)
        loss.backward()
        optimizer.step()
        return loss.detach()

    run_update = capture(update) if graphs else update

    def step() -> Tensor:
        starts, strides = torch.randint(VOCABULARY, (batch, 1)), torch.randint(1, 4, (batch, 1))
        new = (starts + strides * torch.arange(length + 1)) % VOCABULARY
        sequences.copy_(new.pin_memory() if on_gpu else new, non_blocking=True)
        return run_update()

    return step


def capture(work: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Returns a function that replays `work` as one CUDA graph."""
    # Libraries set themselves up on first use, which they cannot do during a capture.
    side_stream = torch.cuda.Stream()
    side_stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side_stream):
        for _ in range(3):
            work()
    torch.cuda.current_stream().wait_stream(side_stream)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    parser.add_argument("--graphs", action="store_true", help="replay each step as a CUDA graph")
    args = parser.parse_args()

    if torch.cuda.is_available():
        device = "cuda"
        print(f"Training on {torch.cuda.get_device_name()}")
    else:
        device = "cpu"
        print("There is no GPU: training on CPU tensors, without graphs")
    step = make_trainer(device, compiled=args.compile, graphs=args.graphs)
    for number in range(1, args.steps + 1):
        loss = step()
        if number == 1 or number % 50 == 0:
            print(f"step {number:4}  loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
