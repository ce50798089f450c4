#!/usr/bin/env python3
"""layers.py PROGRAM [ARGUMENTS]: repeats in PyTorch the float64 layers of tests/graph/nn/float64_test.cpp."""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from interpreter import SKIPPED, require_torch

TOLERANCE = 1e-12  # one step in float32 would leave an error of about 1e-8


def read_runs(path):
    import torch

    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    runs = defaultdict(dict)
    for key, entry in json.loads(content[8:start]).items():
        if key == "__metadata__":
            continue
        mode, layer, name = key.split("/", 2)
        begin, end = entry["data_offsets"]
        dtype = {"F64": torch.float64, "I64": torch.int64}[entry["dtype"]]
        data = bytearray(content[start + begin : start + end])
        runs[mode, layer][name] = torch.frombuffer(data, dtype=dtype).reshape(entry["shape"])
    return runs


def forward(layer, x, p, ours):
    import torch
    from torch.nn import functional as f

    def linear(name, values):
        return f.linear(values, p[f"{name}.weight"], p.get(f"{name}.bias"))

    def batch_norm(training):
        return f.batch_norm(x, p["running_mean"], p["running_variance"], p["gamma"], p["beta"], training)

    def recurrent(module):
        return torch.func.functional_call(module.double(), p, (x,), strict=True)[0]

    def attention():
        q, k, v = (linear(name, x).unflatten(2, (2, 3)).transpose(1, 2) for name in ("query", "key", "value"))
        scores = (q @ k.mT / 3**0.5).masked_fill(torch.ones(3, 3).triu(1).bool(), -torch.inf)
        return linear("output", (scores.softmax(-1) @ v).transpose(1, 2).flatten(2))

    weights = p.get("weight"), p.get("bias")
    return {
        "Linear": lambda: f.linear(x, *weights),
        "Conv1d": lambda: f.conv1d(x, *weights),
        "Conv2d": lambda: f.conv2d(x, *weights, padding=1, groups=2),
        "Conv3d": lambda: f.conv3d(x, *weights),
        "ConvTranspose1d": lambda: f.conv_transpose1d(x, *weights),
        "ConvTranspose2d": lambda: f.conv_transpose2d(x, *weights, stride=2),
        "ConvTranspose3d": lambda: f.conv_transpose3d(x, *weights),
        "Embedding": lambda: f.embedding(x, p["weight"]),
        "BatchNorm": lambda: batch_norm(True),
        "BatchNorm.eval": lambda: batch_norm(False),
        "LayerNorm": lambda: f.layer_norm(x, [4], p["gamma"], p["beta"]),
        "RmsNorm": lambda: f.rms_norm(x, [4], p["gamma"], 1e-6),
        "GroupNorm": lambda: f.group_norm(x, 2, p["gamma"], p["beta"]),
        "GatedMlp": lambda: linear("down", f.silu(linear("gate", x)) * linear("up", x)),
        "Prelu": lambda: f.prelu(x, p["slope"]),
        "Lstm": lambda: recurrent(torch.nn.LSTM(4, 3, 2, bidirectional=True)),
        "Gru": lambda: recurrent(torch.nn.GRU(4, 3)),
        "MultiHeadAttention": attention,
        "Dropout": lambda: x * (ours != 0) / 0.7,
        "MaxPool1d": lambda: f.max_pool1d(x, 2),
        "MaxPool2d": lambda: f.max_pool2d(x, 2),
        "MaxPool3d": lambda: f.max_pool3d(x, 2),
        "AvgPool1d": lambda: f.avg_pool1d(x, 3),
        "AvgPool2d": lambda: f.avg_pool2d(x, 3),
        "AvgPool3d": lambda: f.avg_pool3d(x, 3),
        "AdaptiveAvgPool": lambda: f.adaptive_avg_pool2d(x, (4, 5)),
        "AdaptiveMaxPool": lambda: f.adaptive_max_pool2d(x, (4, 5)),
        "GlobalAvgPool2d": lambda: x.mean((2, 3)).reshape(ours.shape),
        "Resize": lambda: f.interpolate(x, (7, 11), mode="bilinear"),
        "Softmax": lambda: x.softmax(-1),
        "LeakyRelu": lambda: f.leaky_relu(x),
        "Relu": x.relu,
        "Gelu": lambda: f.gelu(x),
        "GeluTanh": lambda: f.gelu(x, approximate="tanh"),
        "Silu": lambda: f.silu(x),
        "HardSwish": lambda: x * f.relu6(x + 3) / 6,
        "HardSigmoid": lambda: f.relu6(x + 3) / 6,
        "Sigmoid": x.sigmoid,
        "Tanh": x.tanh,
    }[layer]()


def errors_of(layer, run):
    import torch

    def under(prefix):
        return {name.removeprefix(prefix): value for name, value in run.items() if name.startswith(prefix)}

    state = under("state/")
    by = {name: {**state, "x": run["x"]}[name].requires_grad_() for name in under("first/")}
    y = forward(layer, run["x"], state, run["y"])
    first = dict(zip(by, torch.autograd.grad(y.sin().sum(), [*by.values()], create_graph=True), strict=True))
    expected = {"y": y} | {f"first/{name}": value for name, value in first.items()}
    expected |= {f"after/{name}": state[name] for name in under("after/")}
    if under("second/"):
        slope = first.get("x", first.get("weight"))
        second = torch.autograd.grad(slope.square().sum(), [*by.values()], materialize_grads=True)
        expected |= {f"second/{name}": value for name, value in zip(by, second, strict=True)}
    return {
        name: ((run[name] - value).abs().max() / value.abs().max().clamp(min=1)).item()
        for name, value in expected.items()
    }


def main(command):
    require_torch()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "layers.safetensors")
        environment = os.environ | {"SLUICE_LAYERS_FILE": str(path)}
        if status := subprocess.run([*command, "[for PyTorch]"], env=environment, check=False).returncode:
            return SKIPPED if status == SKIPPED else 1
        runs = read_runs(path)
    passed = []
    for (mode, layer), run in runs.items():
        errors = errors_of(layer, run)
        wrong = [name for name, error in errors.items() if not error < TOLERANCE]
        passed.append(not wrong)
        print("FAIL" if wrong else "ok  ", f"{max(errors.values()):.1e}", mode, layer, *wrong)
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
