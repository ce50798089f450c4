#!/usr/bin/env python3
"""Times a training step of the LSTM, the transformer or MobileNetV3-small in PyTorch, as a line of JSON.

The first two are those of sequences.cpp, and count tokens as samples.
"""

import argparse
import json
import statistics
import time

import torch
from torch import nn
from torch_block import Block
from torch_compiling import compiled

WORDS, BYTES, WIDTH, TOKENS = 10000, 256, 256, 128


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.lstm, self.decode = (
            nn.Embedding(WORDS, 512),
            nn.LSTM(512, 512, 2),
            nn.Linear(512, WORDS),
        )

    def forward(self, x):
        return self.decode(self.lstm(self.embed(x))[0])


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.positions = nn.Embedding(BYTES, WIDTH), nn.Parameter(torch.zeros(TOKENS, WIDTH))
        self.body = nn.Sequential(
            *(Block(WIDTH, 4) for _ in range(4)), nn.LayerNorm(WIDTH), nn.Linear(WIDTH, BYTES)
        )

    def forward(self, x):
        return self.body(self.embed(x) + self.positions)


def make(name, layout):
    """The model, its optimiser, a batch and its labels."""
    if name == "lstm":
        net = Recurrent()
        return net, torch.optim.SGD(net.parameters(), 0.1, fused=True), *torch.randint(WORDS, (2, 35, 32))
    if name == "transformer":
        net = Transformer()
        return net, torch.optim.AdamW(net.parameters(), fused=True), *torch.randint(BYTES, (2, 16, TOKENS))
    from torchvision.models import mobilenet_v3_small

    net = mobilenet_v3_small().to(memory_format=layout)
    sgd = torch.optim.SGD(net.parameters(), 0.01, momentum=0.9, weight_decay=1e-4, fused=True)
    return net, sgd, torch.randn(32, 3, 224, 224).contiguous(memory_format=layout), torch.randint(1000, (32,))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["lstm", "transformer", "mobilenet"])
    parser.add_argument("--layout", choices=["nchw", "nhwc"], default="nhwc")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    args = parser.parse_args()
    layout = torch.channels_last if args.layout == "nhwc" else torch.contiguous_format
    net, optimizer, x, labels = make(args.model, layout)
    forward = compiled(net) if args.compile else net
    seconds = []
    for _ in range(20):
        start = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=args.dtype == "bfloat16"):
            loss = nn.functional.cross_entropy(forward(x).flatten(0, -2), labels.flatten())
        loss.backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    print(
        json.dumps(
            {"torch": torch.__version__, "samples_per_sec": labels.numel() / statistics.median(seconds[2:])}
        )
    )


if __name__ == "__main__":
    main()
