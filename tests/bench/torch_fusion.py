#!/usr/bin/env python3
"""torch_fusion.py rms_norm|gelu|dice: times the functions of fusion.cpp under torch.compile."""

import sys

import torch
from peer_timing import print_seconds
from torch_compiling import compiled


def rms_norm(x, weight, target):
    return (x / ((x * x).mean(-1, keepdim=True) + 1e-6).sqrt() * weight * target).sum()


def gelu(x, _weight, target):
    return (0.5 * x * (1 + (0.7978845608 * (x + 0.044715 * x**3)).tanh()) * target).sum()


def dice(x, _weight, target):
    p = x.sigmoid()
    return 1 - ((2 * (p * target).sum(-1) + 1) / (p.sum(-1) + target.sum(-1) + 1)).mean()


def main(name):
    shape = (64, 65536) if name == "dice" else (4096, 1024)
    x, weight = torch.randn(shape, requires_grad=True), torch.rand(shape[1], requires_grad=True)
    target = torch.rand(shape)
    loss_of = compiled({"rms_norm": rms_norm, "gelu": gelu, "dice": dice}[name])
    print_seconds(
        lambda: torch.autograd.grad(loss_of(x, weight, target), [x, weight] if name == "rms_norm" else [x])
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
