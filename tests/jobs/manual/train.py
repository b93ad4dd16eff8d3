"""The job of the manual's commands."""

import gpu

import kerntape

gpu.start()
for _ in range(130):
    with kerntape.span("forward", kerntape.Kind.OPERATOR):
        gpu.launch(3)
    kerntape.step()
