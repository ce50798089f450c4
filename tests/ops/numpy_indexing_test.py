#!/usr/bin/env python3
"""numpy_indexing_test.py COUNT PROGRAM [ARGUMENT...]: checks random index expressions against NumPy.

It writes the cases with NumPy's results to a file, which numpy_indexing_test.cpp replays.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "torch"))
from interpreter import require_peer

require_peer("onnx", "numpy")

import numpy as np  # noqa: E402

draw = random.Random(1)
DTYPES = ["float32"] * 6 + ["float64", "int64", "int32", "bfloat16", "float16"]


def integers(shape, low, high):
    count = int(np.prod(shape))
    return np.array([draw.randint(low, high) for _ in range(count)], dtype=np.int64).reshape(shape)


def random_slice(size):
    bounds = [None if draw.random() < 0.6 else draw.randint(-size - 1, size + 1) for _ in range(2)]
    taken = slice(*bounds, draw.choice([1, 1, 1, 2, 3, -1, -2]))
    return taken if len(range(size)[taken]) > 0 or draw.random() < 0.1 else random_slice(size)


def random_index(shape, with_arrays):
    """Returns a valid index. Its arrays broadcast together, since they share the sizes of `common`."""
    common = [draw.randint(1, 3) for _ in range(draw.randint(0, 2))]
    taken = draw.randint(min(1, len(shape)), len(shape))
    gap = draw.randint(0, taken) if draw.random() < 0.3 else None
    kinds = ["integer", "slice", "slice"] + (
        draw.choice([["array"] * 3, ["mask"] * 2]) if with_arrays else []
    )
    index, axis, left = [], 0, taken
    while left > 0 or gap is not None:
        if draw.random() < 0.1 and len(index) < 2:
            index.append(None)
        if gap is not None and left <= gap:
            index.append(...)
            axis, gap = axis + len(shape) - taken, None
            continue
        size, width = shape[axis], 1
        kind = draw.choice(kinds) if size > 0 else "slice"
        if kind == "integer":
            index.append(draw.randint(-size, size - 1))
        elif kind == "array":
            index.append(integers([draw.choice([each, each, 1]) for each in common], -size, size - 1))
        elif kind == "mask":
            width = draw.randint(1, left - (gap or 0))
            index.append(integers(shape[axis : axis + width], 0, 1) > 0)
            kinds = ["integer", "slice"]
        else:
            index.append(random_slice(size) if size > 0 else slice(None, None, 1))
        axis, left = axis + width, left - width
    return tuple(index) or (...,)


def encoded(item):
    if isinstance(item, np.ndarray):
        return {
            "shape": item.shape,
            "values": item.astype(float).ravel().tolist(),
            "mask": item.dtype == bool,
        }
    if isinstance(item, slice):
        return [item.start, item.stop, item.step]
    return "..." if item is ... else item


def slopes(function, at):
    """The function is linear in each element, so a difference is its exact derivative."""
    base = function(at)
    steps = np.eye(at.size).reshape(at.size, *at.shape)
    return [function(at + step) - base for step in steps]


def random_case():
    shape = [draw.randint(1, 4) for _ in range(draw.randint(1, 4))]
    if draw.random() < 0.2:
        shape = [shape[0], draw.choice([16, 32])]
    # Indexing an array of positions tells where each element of a chain of views lies in the base.
    positions = np.arange(np.prod(shape)).reshape(shape)
    steps = []
    for remaining in reversed(range(draw.choice([1, 1, 2, 3]))):
        if remaining > 0 and draw.random() < 0.4 and positions.size > 0:
            rows = draw.choice([n for n in range(1, positions.size + 1) if positions.size % n == 0])
            positions = positions.reshape(rows, -1)
            steps.append({"reshape": [rows, -1]})
            continue
        index = random_index(positions.shape, with_arrays=remaining == 0 and draw.random() < 0.6)
        positions = np.asarray(positions[index])
        steps.append({"index": [encoded(item) for item in index]})
    if positions.ndim > 6:
        return random_case()

    action = draw.choice(["read", "read", "=", "=", "+=", "*="])
    x = integers(shape, -9, 9).astype(float)
    tail = positions.shape[draw.randint(0, positions.ndim) :]
    v = integers([draw.choice([size, size, 1]) for size in tail], -9, 9).astype(float)

    def result(x, v):
        flat = x.flatten()
        if action == "read":
            return np.asarray(flat[positions])
        flat[positions] = {"=": v, "+=": flat[positions] + v, "*=": flat[positions] * v}[action]
        return flat.reshape(shape)

    weights = integers(result(x, v).shape, -3, 3)
    return {
        "dtype": draw.choice(DTYPES),
        "origin": draw.choice(["copy", "copy", "transpose", "image"]),
        "steps": steps,
        "action": action,
        "x": encoded(x),
        "v": encoded(v),
        "weights": encoded(weights),
        "result": encoded(result(x, v)),
        "dx": slopes(lambda at: (result(at, v) * weights).sum(), x),
        "dv": slopes(lambda at: (result(x, at) * weights).sum(), v),
    }


def main(count, *command):
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines(json.dumps(random_case()) + "\n" for _ in range(int(count)))
        file.flush()
        environment = {**os.environ, "SLUICE_INDEX_CASES": file.name}
        return subprocess.run([*command, "[numpy]"], env=environment, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
