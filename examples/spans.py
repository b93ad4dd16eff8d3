"""Profiles two steps of a PyTorch loop, on the GPU if there is one."""

import torch

import kerntape

device = "cuda" if torch.cuda.is_available() else "cpu"
model = torch.nn.Linear(256, 256).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


@kerntape.span("forward", kerntape.Kind.FORWARD)
def forward(batch: torch.Tensor) -> torch.Tensor:
    return (model(batch) - batch).square().mean()


with kerntape.profile(schedule=kerntape.Schedule.steps(3, 5)) as profiler:
    for batch in profiler.load(torch.randn(8, 64, 256)):
        loss = forward(batch.to(device))
        with kerntape.span("update", rows=len(batch)):
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        profiler.step(samples=len(batch))

profiler.trace.write_chrome("trace.json")
print(profiler.trace, profiler.timing(), sep="")
print(profiler.trace.why_no_gpu or profiler.trace.span("forward").gpu)
