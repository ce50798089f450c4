"""Prints resnet20_golden.txt: PyTorch's loss and gradients for ResNet-20, in double precision.

resnet_test.cpp draws the same weights, batch and directions, and compares.
"""

import itertools
import math
import random
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

BATCH = (3, 3, 12, 12)
CLASSES = 10
PROJECTIONS = 3
# A ReLU whose input is nearer to zero might fall the other way in float32, and change every gradient.
MARGIN = 6e-5


class Generator:
    """The `Generator` of tests/support/arrays.h, over std::mt19937."""

    def __init__(self, seed: int) -> None:
        state = [seed]
        for index in range(1, 624):
            state.append((1812433253 * (state[-1] ^ state[-1] >> 30) + index) % 2**32)
        self.bits = random.Random()
        self.bits.setstate((3, (*state, 624), None))

    def array(self, shape: tuple[int, ...]) -> Tensor:
        values = [self.bits.getrandbits(32) / 2**31 - 1 for _ in range(math.prod(shape))]
        return torch.tensor(values, dtype=torch.float32).reshape(shape)

    def labels(self, count: int) -> Tensor:
        return torch.tensor([self.bits.getrandbits(32) % CLASSES for _ in range(count)])


class Unit(NamedTuple):
    inputs: int
    outputs: int
    stride: int
    projects: bool


UNITS = [
    Unit(inputs, outputs, stride, True) if index == 0 else Unit(outputs, outputs, 1, False)
    for inputs, outputs, stride in ((16, 16, 1), (16, 32, 2), (32, 64, 2))
    for index in range(3)
]


def initial_parameters(generator: Generator) -> Iterator[Tensor]:
    """In the order in which `forward` takes them."""

    def weight(*shape: int) -> Tensor:
        return generator.array(shape) * math.sqrt(6 / math.prod(shape[1:]))

    def norm(channels: int) -> list[Tensor]:
        return [generator.array((channels,)) * 0.5 + 1, generator.array((channels,)) * 0.5]

    yield from [*norm(3), weight(16, 3, 3, 3)]
    for unit in UNITS:
        yield from [*norm(unit.inputs), weight(unit.outputs, unit.inputs, 3, 3)]
        yield from [*norm(unit.outputs), weight(unit.outputs, unit.outputs, 3, 3)]
        if unit.projects:
            yield weight(unit.outputs, unit.inputs, 1, 1)
    yield from [*norm(64), weight(CLASSES, 64), generator.array((CLASSES,)) * 0.5]


def forward(parameters: Iterator[Tensor], images: Tensor) -> tuple[Tensor, float]:
    """The scores, and how near to zero the input of a ReLU came."""
    margins = []

    def norm(x: Tensor) -> Tensor:
        return functional.batch_norm(x, None, None, next(parameters), next(parameters), True, eps=2e-5)

    def activate(x: Tensor) -> Tensor:
        y = norm(x)
        margins.append(y.abs().min().item())
        return y.relu()

    x = functional.conv2d(norm(images), next(parameters), padding=1)
    for unit in UNITS:
        active = activate(x)
        y = functional.conv2d(active, next(parameters), stride=unit.stride, padding=1)
        y = functional.conv2d(activate(y), next(parameters), padding=1)
        x = y + (functional.conv2d(active, next(parameters), stride=unit.stride) if unit.projects else x)
    scores = functional.linear(activate(x).mean((2, 3)), next(parameters), next(parameters))
    return scores, min(margins)


def loss_and_gradients() -> tuple[int, float, tuple[Tensor, ...]]:
    """For the first seed whose batch keeps the margin, which is returned too."""
    parameters = [values.double().requires_grad_() for values in initial_parameters(Generator(0))]
    for seed in itertools.count(2):
        batch = Generator(seed)
        scores, margin = forward(iter(parameters), batch.array(BATCH).double())
        if margin >= MARGIN:
            break
    loss = functional.cross_entropy(scores, batch.labels(BATCH[0]))
    return seed, loss.item(), torch.autograd.grad(loss, parameters[1:])  # the first gamma is fixed


def main() -> None:
    seed, loss, gradients = loss_and_gradients()
    print(f"# Written by resnet20_golden.py with PyTorch {torch.__version__}.")
    print("# The batch's seed and the loss; then each gradient's size, norm and projections.")
    print(seed, f"{loss:.9g}")
    directions = Generator(1)
    for gradient in gradients:
        projections = [(gradient * directions.array(gradient.shape)).sum() for _ in range(PROJECTIONS)]
        print(gradient.numel(), *(f"{value:.8g}" for value in [gradient.norm(), *projections]))


if __name__ == "__main__":
    main()
