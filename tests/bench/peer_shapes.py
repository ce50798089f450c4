#!/usr/bin/env python3
"""peer_shapes.py (lengths MODEL THREADS | graphs): times shapes.cpp's work in ONNX Runtime or PyTorch."""

import itertools
import sys

from peer_timing import print_seconds


def lengths(model, threads):
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(threads)
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [each.name for each in session.get_inputs()]
    random = np.random.default_rng(0)
    feeds = [
        dict(
            zip(
                names,
                [random.integers(0, 1000, (1, n)), np.ones((1, n), int), np.zeros((1, n), int)],
                strict=True,
            )
        )
        for n in range(5, 65)
    ]
    print_seconds(lambda: [session.run(None, feed) for feed in feeds])


def graphs():
    import torch
    from torch import nn

    layers = nn.ModuleList(nn.ModuleList([nn.Linear(128, 64), nn.Linear(128, 64)]) for _ in range(3))
    head = nn.Linear(64, 8)
    optimizer = torch.optim.Adam([*layers.parameters(), *head.parameters()], fused=True)
    sizes = [350 + i * 131 % 301 for i in range(300)]
    batches = itertools.cycle(
        [(torch.randn(n, 64), *torch.randint(n, (2, 5 * n)), torch.randint(8, (n,))) for n in sizes]
    )

    def step():
        h, sources, targets, labels = next(batches)
        for message, update in layers:
            sent = message(torch.cat([h.index_select(0, sources), h.index_select(0, targets)], 1)).relu()
            h = h + update(torch.cat([h, torch.zeros_like(h).index_add_(0, targets, sent)], 1)).relu()
        optimizer.zero_grad()
        nn.functional.cross_entropy(head(h), labels).backward()
        optimizer.step()

    print_seconds(step, together=20)


if __name__ == "__main__":
    {"lengths": lengths, "graphs": graphs}[sys.argv[1]](*sys.argv[2:])
