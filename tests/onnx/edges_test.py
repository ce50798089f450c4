#!/usr/bin/env python3
"""edges_test.py ONNX_TESTS: nodes that turn on rounding, range or subgraphs give ONNX Runtime's result."""

import itertools
import sys
import tempfile
from pathlib import Path

from exchange import require_peer, run_tests, save_run

require_peer("onnx", "onnxruntime")

import numpy as np  # noqa: E402
import onnx  # noqa: E402
import onnxruntime  # noqa: E402
from onnx import helper, numpy_helper, parser  # noqa: E402

COORDINATES = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
random = np.random.default_rng(1)


def node(op, x, *constants, opset=18, expected=None, **attributes):
    """A model with its input and its result, which is ONNX Runtime's unless it is given."""
    names = ["" if each is None else f"c{i}" for i, each in enumerate(constants)]
    kind = helper.np_dtype_to_tensor_dtype(x.dtype)
    graph = helper.make_graph(
        [helper.make_node(op, ["x", *names], ["y"], **attributes)],
        op,
        [helper.make_tensor_value_info("x", kind, x.shape)],
        [helper.make_tensor_value_info("y", kind, None)],
        [numpy_helper.from_array(each, name) for name, each in zip(names, constants, strict=True) if name],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)
    return model, x, result_of(model, x) if expected is None else expected


def result_of(model, x):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})[0]


def pixels(dtype, *shape):
    return random.integers(0, 256, shape).astype(dtype)


def resizes():
    scales = [(0.7, 1 / 3), (0.1, 0.6), (1.1, 2 / 3), (3, 0.3), (1 / 7, 1.7)]
    sizes = [(7, 224), (90, 41), (1, 330), (20, 96)]
    targets = [[np.float32([1, 1, *each])] for each in scales] + [
        [None, np.int64([1, 1, *each])] for each in sizes
    ]
    for coordinates, target in itertools.product(COORDINATES, targets):
        how = {"coordinate_transformation_mode": coordinates}
        for rounding in ROUNDINGS:
            yield node(
                "Resize", pixels(np.float32, 1, 1, 30, 320), None, *target, nearest_mode=rounding, **how
            )
        for dtype in (np.float32, np.uint8, np.int32):
            yield node("Resize", pixels(dtype, 1, 1, 30, 320), None, *target, mode="linear", **how)
    for each in scales:
        yield node("Resize", pixels(np.float32, 1, 1, 30, 320), np.float32([1, 1, *each]), opset=10)
        yield node("Resize", pixels(np.uint8, 1, 30, 32, 3), None, np.float32([1, *each, 1]), mode="linear")
        yield node("Resize", pixels(np.uint8, 30, 32), None, np.float32(each), mode="linear")
    yield node(
        "Resize", np.full((1, 1, 9, 9), 255, np.uint8), None, np.float32([1, 1, 1, 1.7]), mode="linear"
    )


def halves():
    def full(value, *shape):
        return np.full(shape, value, np.float16)

    yield node("ReduceL2", full(12, 2, 768), np.int64([1]), expected=full(332.5, 2, 1))
    yield node("ReduceL2", full(1e-4, 1, 4), expected=full(2e-4, 1, 1))
    yield node("ReduceSumSquare", full(1e-4, 1, 10_000), expected=full(1e-4, 1, 1))
    for op in ("ReduceMean", "ReduceLogSumExp", "GlobalAveragePool"):
        yield node(op, full(300, 1, 1, 30, 30))
    yield node("GlobalAveragePool", full(300, 1, 1, 900))
    yield node("AveragePool", full(60_000, 1, 1, 4, 4), kernel_shape=[3, 3], pads=[0, 0, 1, 1])
    yield node("Mean", full(60_000, 3), full(50_000, 3), expected=full(55_000, 3))
    yield node("Sum", full(60_000, 3), full(60_000, 3), full(-60_000, 3), expected=full(60_000, 3))
    yield node("LRN", full(300, 1, 5, 2, 2), size=3)
    yield node("Gemm", full(30, 2, 100), full(30, 100, 2), alpha=0.01, expected=full(900, 2, 2))
    yield node("Gelu", np.float16([-300, -3, 0.5, 300]), opset=20, approximate="tanh")
    for op in ("InstanceNormalization", "LayerNormalization"):
        yield node(op, 8 * pixels(np.float16, 1, 4, 4), full(1, 4), full(0, 4))


def integers():
    odd = 2**24 + 1
    yield node("ReduceMean", np.int32([odd, odd]), expected=np.int32([odd]))
    yield node("ReduceL2", np.int32([300_000, 400_000]), expected=np.int32([500_000]))
    yield node("Pow", np.int32([4097, 3]), np.float32([2, 2]))
    yield node("Pow", np.int64([4097, 3]), np.array(2, np.float32))
    yield node("Gemm", np.int32([[odd]]), np.int32([[1]]), alpha=2.0, expected=np.int32([[2 * odd]]))


def arrangements():
    row = np.float32([1, 2, 3])
    for before, after in itertools.product(range(-5, 6), repeat=2):
        if before + after >= -3:
            expected = np.float32([row[i] if 0 <= i < 3 else 9 for i in range(-before, 3 + after)])
            yield node("Pad", row, np.int64([before, after]), np.array(9, np.float32), expected=expected)
    for mode in ("edge", "reflect"):
        yield node("Pad", np.float32([1, 2, 3, 4]), np.int64([-1, 2]), mode=mode)


def ranges():
    for bounds in [(0.1, 0.4, 0.1), (0.1, 1.1, 0.25), (-0.3, 0.7, 0.5), (0, 0.3, 0.1), (0.2, 2.2, 1)]:
        yield node("Range", *(np.array(each, np.float32) for each in bounds))


def floats(*shape):
    return random.normal(0, 1, shape).astype(np.float32)


def windows():
    for ceil_mode, pads in itertools.product([0, 1], [[0, 0, 0, 0], [1, 0, 2, 1]]):
        window = {"kernel_shape": [3, 2], "dilations": [2, 3], "strides": [3, 2], "pads": pads}
        x = floats(2, 3, 12, 9)
        yield node("MaxPool", x, opset=19, ceil_mode=ceil_mode, **window)
        yield node("LpPool", x, opset=19, ceil_mode=ceil_mode, p=3, **window)
        for counts in (0, 1):
            yield node("AveragePool", x, opset=19, ceil_mode=ceil_mode, count_include_pad=counts, **window)


def samples():
    x = floats(2, 3, 11, 14)
    for mode, antialias, size in itertools.product(["linear", "cubic"], [0, 1], [(4, 5), (23, 9)]):
        yield node("Resize", x, None, None, np.int64([2, 3, *size]), mode=mode, antialias=antialias)
    for mode, padding, aligns in itertools.product(
        ["linear", "nearest", "cubic"], ["zeros", "border", "reflection"], [0, 1]
    ):
        grid = floats(2, 4, 5, 2)
        yield node("GridSample", x, grid, opset=20, mode=mode, padding_mode=padding, align_corners=aligns)


def norms():
    x = floats(2, 3, 8)
    for shape in [(8,), (1,), (3, 1), (2, 3, 8)]:
        scale, shift = floats(*shape), floats(*shape)
        expected = x / np.sqrt(np.mean(x * x, -1, keepdims=True) + 1e-5) * scale
        yield node("RMSNormalization", x, scale, opset=23, expected=expected)
        expected = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * scale + shift
        yield node("LayerNormalization", x, scale, shift, expected=expected)


def contractions():
    for equation, *shapes in [
        ("bhqd,bhkd->bhqk", (2, 3, 4, 5), (2, 3, 6, 5)),
        ("...ij, ...jk", (2, 1, 3, 4), (5, 4, 2)),
        ("ab,bc,cd->da", (2, 3), (3, 4), (4, 5)),
        ("iij,k->kj", (3, 3, 2), (4,)),
        ("Ba,a", (3, 4), (4,)),
        ("i...i->...", (3, 2, 4, 3)),
    ]:
        operands = [floats(*shape) for shape in shapes]
        yield node("Einsum", *operands, equation=equation, expected=np.einsum(equation, *operands))


BRANCH = """
branch (float[N, 3] x) => (float[N, 3] y) <int64 two = {2}, int64 first = {0}, float[3] w = {1, 2, 3}> {
  shape = Shape(x)
  rows = Gather(shape, first)
  is_long = Greater(rows, two)
  y = If(is_long) <then_branch = yes () => (float[N, 3] a) { a = Mul(x, w) },
                   else_branch = no () => (float[N, 3] b) { b = Sub(w, x) }>
}"""
LOOP = """
loop (float[N, 3] x) => (float[N, 3] y) <int64 first = {0}, float[3] w = {1, 2, 3}, bool on = {1}> {
  shape = Shape(x)
  rows = Gather(shape, first)
  last, y = Loop(rows, on, w) <body = step (int64 i, bool was_on, float[3] h)
                                          => (bool is_on, float[3] next, float[3] out) {
    is_on = Identity(was_on)
    row = Gather(x, i)
    total = Add(h, row)
    next = Tanh(total)
    out = Mul(next, w)
  }>
}"""
SCAN = """
scan (float[N, 3] x) => (float[3, N] y) <float[3] w = {1, 2, 3}> {
  last, y = Scan(w, x) <num_scan_inputs = 1, scan_input_directions = [1], scan_output_axes = [1],
                        body = step (float[3] h, float[3] row) => (float[3] next, float[3] out) {
    next = Add(h, row)
    out = Mul(next, w)
  }>
}"""
FUNCTION = """
function (float[N, 3] x) => (float[N, 3] y) {
  once = local.leak <slope = 0.5> (x)
  twice = local.leak <slope = -2.0> (once)
  y = ThresholdedRelu(twice)
}
<domain: "local", opset_import: ["": 18]>
leak <slope> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }"""


def subgraphs():
    for text, rows in itertools.product([BRANCH, LOOP, SCAN, FUNCTION], [1, 5]):
        model = parser.parse_model('<ir_version: 9, opset_import: ["": 18, "local": 1]>' + text)
        x = random.normal(0, 2, (rows, 3)).astype(np.float32)
        yield model, x, result_of(model, x)


def main(program):
    cases = [*resizes(), *halves(), *integers(), *arrangements(), *ranges(), *subgraphs()]
    cases += [*windows(), *samples(), *norms(), *contractions()]
    with tempfile.TemporaryDirectory() as folder:
        for index, (model, x, expected) in enumerate(cases):
            op = model.graph.name
            prefix = "test_" if op == "Range" else ""  # which is run only eagerly, as it reads its input
            path = Path(folder, f"{prefix}{op}_{x.dtype}_{index}.onnx")
            onnx.save(model, path)
            save_run(path, 0, [x], [expected])
        refusals = run_tests(program, "[from_peer]", folder)
    print(*refusals, f"{len(cases) - len(refusals)} of {len(cases)} nodes give the expected result", sep="\n")
    return 1 if refusals else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
