#!/usr/bin/env python3
"""torch_sparse.py sgd|adam: times the step of sparse.cpp with PyTorch's sparse gradients."""

import itertools
import sys

import torch
from peer_timing import print_seconds

ROWS, BATCH = 2_000_000, 8192


def main(name):
    table = torch.nn.Embedding(ROWS, 64, sparse=True)
    optimizer = {"sgd": torch.optim.SGD, "adam": torch.optim.SparseAdam}[name](table.parameters())
    target = torch.randn(BATCH, 64)
    batches = itertools.cycle(torch.randint(ROWS, (256, BATCH)))

    def step():
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(table(next(batches)), target).backward()
        optimizer.step()

    print_seconds(step, together=10)


if __name__ == "__main__":
    main(*sys.argv[1:])
