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
READS_VALUES = ("NonMaxSuppression", "Range", "selection", "late")
random = np.random.default_rng(1)


def node(op, x, *constants, opset=18, output=0, expected=None, **attributes):
    """A model with its input and its result, which is ONNX Runtime's unless it is given."""
    if op == "QLinearSoftmax":  # it repeats the operator set as an attribute
        attributes["opset"] = opset
    names = ["" if each is None else f"c{i}" for i, each in enumerate(constants)]
    graph = helper.make_graph(
        [helper.make_node(op, ["x", *names], [*(f"unused{i}" for i in range(output)), "y"], **attributes)],
        op,
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(each, name) for name, each in zip(names, constants, strict=True) if name],
    )
    sets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=sets, ir_version=9)
    return model, x, result_of(model, x) if expected is None else expected


def result_of(model, x):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    onnxruntime.set_default_logger_severity(3)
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
    least, divisors = np.int32([-(2**31), 7, -(2**31), -7, 7]), np.int32([2, -(2**31), 3, 2, -2])
    yield node("Div", least, divisors)
    yield node("Mod", least, divisors, fmod=1)
    yield node("Pad", np.int64([1, 2]), np.int64([1, 1]), np.array(2**63 - 1))
    yield node(
        "Range", *(np.array(each) for each in (2**60 + 1, 2**60 + 4, 1)), expected=2**60 + np.arange(1, 4)
    )
    yield node("Shrink", np.int8([125]), bias=-10.0, expected=np.int8([-121]))


def arrangements():
    row = np.float32([1, 2, 3])
    for before, after in itertools.product(range(-5, 6), repeat=2):
        if before + after >= -3:
            expected = np.float32([row[i] if 0 <= i < 3 else 9 for i in range(-before, 3 + after)])
            yield node("Pad", row, np.int64([before, after]), np.array(9, np.float32), expected=expected)
    for mode in ("edge", "reflect"):
        yield node("Pad", np.float32([1, 2, 3, 4]), np.int64([-1, 2]), mode=mode)


def corners():
    yield node("Gemm", floats(2, 3), floats(3, 2), np.float32([np.nan, np.inf]), beta=0.0)
    yield node("ConvTranspose", floats(1, 1, 4), floats(1, 1, 2), strides=[3], output_shape=[13])
    yield node(
        "Resize",
        floats(4, 20),
        None,
        None,
        np.int64([4, 22]),
        mode="linear",
        keep_aspect_ratio_policy="not_smaller",
    )
    yield node("STFT", floats(2, 40), np.array(4), floats(8))
    yield node(
        "MaxPool",
        np.float32([[[-np.inf, 1, 2]]]),
        output=1,
        kernel_shape=[2],
        pads=[1, 0],
        expected=np.int64([[[0, 1, 2]]]),
    )
    far = np.float32([[[[np.inf, 3e38], [-np.inf, -1]]]])
    yield node(
        "GridSample",
        np.float32([[[[1, 2], [3, 4]]]]),
        far,
        opset=20,
        padding_mode="border",
        expected=np.float32([[[[4, 1]]]]),
    )


def contributed():
    def own(op, *operands, **attributes):
        return node(op, *operands, domain="com.microsoft", **attributes)

    def coding(scale, zero=120):
        return np.array(scale, np.float32), np.array(zero, np.uint8)

    a, b = codes(np.uint8, 2, 3, 4, 5), codes(np.uint8, 2, 3, 4, 5)
    first, second, result = coding(0.0213), coding(0.0371, 99), coding(0.0597)
    for op in "QLinearAdd", "QLinearMul":
        yield own(op, a, *first, b, *second, *result)
    yield own("QLinearSigmoid", a, *first, *coding(1 / 256, 0))
    yield own("QLinearSoftmax", a, *first, *coding(1 / 256, 0), axis=-1)
    yield own("QLinearLeakyRelu", a, *first, *result, alpha=0.2)
    yield own("QLinearGlobalAveragePool", a, *first, *second)
    yield own("QLinearAveragePool", a, *first, *second, kernel_shape=[2, 3])
    yield own("QLinearWhere", a > 100, a, *first, b, *second, *result)
    yield own("QLinearConcat", *result, a, *first, b, *second, axis=1)
    signed, scale, zero = codes(np.int8, 40), first[0], np.array(0, np.int8)
    yield own("QLinearAdd", signed, scale, zero, signed[::-1].copy(), scale, zero, result[0])
    bias = codes(np.int16, 4).astype(np.int32)
    for output in (), coding(0.71):
        yield own("QGemm", a[0, 0], *first, b[0, 0], *second, bias, *output, transB=1, alpha=0.5)
    x, row = floats(2, 3, 4), floats(4)
    stored, scale, zero = (
        [codes(np.int8, 1, depth, 8) for depth in (4, 2)],
        np.abs(floats(1, 8)) / 99,
        np.int8([3]),
    )
    weights = [((each - np.float32(3)) * scale).transpose(0, 2, 1) for each in stored]
    expected = node("LSTM", x, *weights, output=1, hidden_size=2)[2]
    yield own(
        "DynamicQuantizeLSTM",
        x,
        *stored,
        *[None] * 5,
        *[scale, zero] * 2,
        output=1,
        hidden_size=2,
        expected=expected,
    )
    yield from (own("Gelu", x), own("BiasGelu", x, row), own("FastGelu", x, row), own("QuickGelu", x))
    yield own("FusedMatMul", x, floats(5, 3), transA=1, transB=1, alpha=0.3)
    yield own("FusedMatMul", x, row)
    for output in 0, 3:
        yield own("SkipLayerNormalization", x, floats(2, 3, 4), row, floats(4), floats(4), output=output)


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
        for order in (0, 1):
            yield node("MaxPool", x, opset=19, output=1, ceil_mode=ceil_mode, storage_order=order, **window)
        for counts in range(2 - ceil_mode):
            yield node("AveragePool", x, opset=19, ceil_mode=ceil_mode, count_include_pad=counts, **window)


def samples():
    x = floats(2, 3, 11, 14)
    for mode, antialias, size in itertools.product(["linear", "cubic"], [0, 1], [(4, 5), (23, 9)]):
        yield node("Resize", x, None, None, np.int64([2, 3, *size]), mode=mode, antialias=antialias)
    for mode, size in itertools.product(["nearest", "linear", "cubic"], [(4, 5), (12, 15), (1, 20)]):
        crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}
        region = np.float32([0, 0, 0.21, -0.1, 1, 1, 1.13, 0.83])
        yield node("Resize", x, region, None, np.int64([2, 3, *size]), mode=mode, **crop)
    yield node("Upsample", x, np.float32([1, 1, 2, 1.5]), opset=9, mode="linear")
    yield node("Upsample", x, opset=7, scales=[1.0, 1.0, 2.0, 3.0])
    image, target = 255 * (pixels(np.uint8, 1, 1, 9, 9) // 128), [None, None, np.int64([1, 1, 13, 5])]
    exact = node("Resize", image.astype(np.float32), *target, mode="cubic")[2]
    yield node("Resize", image, *target, mode="cubic", expected=exact.round().clip(0, 255).astype(np.uint8))
    for mode, padding, aligns in itertools.product(
        ["linear", "nearest", "cubic"], ["zeros", "border", "reflection"], [0, 1]
    ):
        grid = floats(2, 4, 5, 2)
        yield node("GridSample", x, grid, opset=20, mode=mode, padding_mode=padding, align_corners=aligns)


def regions():
    # The boxes crowd, so the best few leave fewer survivors than are wanted.
    crowd = np.float32(random.integers(0, 3, (2, 200, 4)) + np.array([0, 0, 6, 6]))
    scores = np.float32(random.permutation(1200).reshape(2, 3, 200) / 1200)
    for most, least, centred in itertools.product((0, 4, 2**62), (0, 0.9, 2), (0, 1)):
        limits = np.int64([most]), np.float32([0.5]), np.float32([least])
        yield node("NonMaxSuppression", crowd, scores, *limits, center_point_box=centred)
    low = random.uniform(-4, 16, (12, 2))
    boxes = np.float32(np.concatenate([low, low + random.uniform(0, 14, low.shape)], 1))
    images = random.integers(0, 2, 12)
    size = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5}
    for mode, samples in itertools.product(("avg", "max"), (0, 2)):
        how = {"mode": mode, "sampling_ratio": samples, **size}
        yield node("RoiAlign", floats(2, 3, 9, 8), boxes, images, opset=10, **how)
        for coordinates in ("half_pixel", "output_half_pixel"):
            how["coordinate_transformation_mode"] = coordinates
            yield node("RoiAlign", floats(2, 3, 9, 8), boxes, images, **how)
    rois = np.float32(np.column_stack([images, boxes]))
    yield node("MaxRoiPool", floats(2, 3, 9, 8), rois, pooled_shape=[3, 2], spatial_scale=0.5)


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


def codes(dtype, *shape):
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def quantized():
    # The sums are worked here, as ONNX Runtime's saturate on a CPU without VNNI.
    sizes = [(1, 1, 1), (7, 13, 5), (13, 64, 64), (50, 1030, 131), (300, 385, 17)]
    for (rows, depth, columns), first, second in itertools.product(sizes, *[[np.uint8, np.int8]] * 2):
        a, b = codes(first, 2, rows, depth), codes(second, depth, columns)
        for zeros in (codes(first), codes(second, columns)), (codes(first), codes(second)), ():
            a_zero, b_zero = zeros or (0, 0)
            yield node(
                "MatMulInteger",
                a,
                b,
                *zeros,
                expected=(a.astype(np.int32) - a_zero) @ (b.astype(np.int32) - b_zero),
            )
    x = 3 * floats(4, 6, 5)
    for dtype in np.uint8, np.int8, np.int16, np.uint16:
        for shape, how in [((), {}), ((6,), {}), ((4, 6, 3), {"axis": 2, "block_size": 2})]:
            settings = np.asarray(0.01 + np.abs(floats(*shape)) / 9, np.float32), codes(dtype, *shape)
            yield node("QuantizeLinear", x, *settings, opset=21, **how)
            yield node("DequantizeLinear", codes(dtype, 4, 6, 5), *settings, opset=21, **how)
    for values in x, np.abs(x), 0 * x:
        yield node("DynamicQuantizeLinear", values, output=2)
    images, weight, zero = codes(np.uint8, 2, 4, 7, 6), codes(np.uint8, 6, 2, 3, 3), codes(np.uint8)
    how = {"pads": [1, 0, 2, 1], "group": 2, "strides": [1, 2]}
    yield node("ConvInteger", images, weight, zero, zero, **how)
    scales = (
        np.array(0.02, np.float32),
        np.linspace(0.01, 0.02, 6, dtype=np.float32),
        np.array(0.2, np.float32),
    )
    yield node(
        "QLinearConv",
        images,
        scales[0],
        zero,
        weight,
        scales[1],
        zero,
        scales[2],
        zero,
        codes(np.int16, 6).astype(np.int32),
        **how,
    )


def narrow_integers():
    for dtype in np.int8, np.int16, np.uint16, np.uint32, np.int32, np.int64:
        a, b = codes(dtype, 40), codes(dtype, 40)
        for op, result in {
            "Add": a + b,
            "Sub": a - b,
            "Mul": a * b,
            "BitwiseAnd": a & b,
            "BitwiseOr": a | b,
            "BitwiseXor": a ^ b,
        }.items():
            yield node(op, a, b, expected=result)
        yield node("BitwiseNot", a, expected=~a)
        wide = codes(np.int64, 40)
        yield node("Cast", wide, to=helper.np_dtype_to_tensor_dtype(a.dtype), expected=wide.astype(dtype))


def scatters():
    for reduction, dtype in itertools.product(["add", "mul", "max", "min"], [np.float32, np.int32]):
        x, updates = (random.integers(-3, 4, shape).astype(dtype) for shape in [(4, 5), (3, 11)])
        yield node(
            "ScatterElements", x, random.integers(-5, 5, (3, 11)), updates, axis=1, reduction=reduction
        )


def recurrences():
    for op, gates, how in [
        ("RNN", 1, {"activations": ["Relu", "Tanh"]}),
        ("GRU", 3, {}),
        ("GRU", 3, {"linear_before_reset": 1, "clip": 0.7}),
        ("LSTM", 4, {"input_forget": 1}),
        ("LSTM", 4, {"clip": 0.7}),
    ]:
        weights = floats(2, 4 * gates, 3), floats(2, 4 * gates, 4), floats(2, 8 * gates)
        rest = [np.int32([5, 2]), floats(2, 2, 4), *[floats(2, 2, 4), floats(2, 12)] * (op == "LSTM")]
        for output in (0, 1):
            yield node(
                op,
                floats(5, 2, 3),
                *weights,
                *rest,
                output=output,
                hidden_size=4,
                direction="bidirectional",
                **how,
            )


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

# The fused layers are followed by a reader of one of their inner values.
NORMS = """
norms (float[N, 3] x) => (float[N, 3] y)
    <float two = {2}, float tiny = {0.01}, float[3] g = {1, 2, 3}, float[3] b = {3, 1, 0},
     int64[1] last = {-1}> {
  mean = ReduceMean(x, last)
  centred = Sub(x, mean)
  squares = Pow(centred, two)
  variance = ReduceMean(squares, last)
  padded = Add(variance, tiny)
  deviation = Sqrt(padded)
  standard = Div(centred, deviation)
  scaled = Mul(standard, g)
  layer = Add(scaled, b)
  inverse = Reciprocal(deviation)
  product = Mul(centred, inverse)
  rms = Mul(b, product)
  y = Sum(layer, rms, deviation)
}"""
ATTENTION = """
attention (float[N, 3] x) => (float[2, N, 3] y)
    <float root = {1.7}, float zero = {0}, float[2, 1, 1] w = {1, -2}, int64[1] last = {-1}> {
  q = Mul(x, w)
  k = Transpose <perm = [0, 2, 1]> (q)
  small = Mul(k, root)
  scores = MatMul(q, small)
  scaled = Div(scores, root)
  mask = ReduceSum(x, last)
  masked = Add(scaled, mask)
  weights = Softmax <axis = AXIS> (masked)
  is_nan = IsNaN(weights)
  safe = Where(is_nan, zero, weights)
  y = MatMul(safe, q)
}"""
WRAPPING = """
wrapping (float[N, 3] x) => (float[N, 3] y) <float large = {17}, int8 step = {100}, bool on = {1}> {
  scaled = Mul(x, large)
  small = Cast <to = 3> (scaled)
  total = If(on) <then_branch = yes () => (int8[N, 3] a) { a = Add(small, step) },
                  else_branch = no () => (int8[N, 3] b) { b = Identity(small) }>
  again = Add(total, step)
  y = Cast <to = 1> (again)
}"""
# The same shapes give different counts, and the steps after NonZero read both the count and a shape.
SELECTION = """
selection (float[N, 3] x) => (float[M, 3] y)
    <float zero = {0}, int64 first = {0}, int64 one = {1}, int64[1] last = {-1}> {
  total = ReduceSum <keepdims = 0> (x, last)
  is_kept = Greater(total, zero)
  places = NonZero(is_kept)
  rows = Gather(places, first)
  kept = Gather(x, rows)
  shape = Shape(kept)
  count = Gather(shape, first)
  numbers = Range(first, count, one)
  column = Unsqueeze(numbers, last)
  floats = Cast <to = 1> (column)
  shifted = Add(kept, floats)
  y = Tanh(shifted)
}"""

# The example takes the branch that packs the weight, and a later input the one that reads its values.
LATE = """
late (float[N, 3] x) => (float[M] y)
    <int64 one = {1}, int64 first = {0}, int64[1] flat = {-1}, float[3, 2] w = {1, 0, 3, 4, 0, 6}> {
  shape = Shape(x)
  rows = Gather(shape, first)
  is_alone = Equal(rows, one)
  some = If(is_alone) <then_branch = yes () => (float[N, 2] a) { a = MatMul(x, w) },
                       else_branch = no () => (float[2, 4] b) {
    places = NonZero(w)
    b = Cast <to = 1> (places)
  }>
  y = Reshape(some, flat)
}"""
UNSORTED = """
unsorted (float[N, 3] x) => (float[N, 3] y) <float two = {2}> {
  y = Add(raised, early)
  raised = Pow(two, small)
  small = Cast <to = 10> (early)
  early = Floor(large)
  large = Add(x, twenty)
  twenty = Constant <value_float = 20.0> ()
}"""
MANY = ", ".join(["1, 2, 4, 8, 16"] * 3600)
INNER_WEIGHT = f"""
inner (float[N, 3] x) => (float[N, 6000] y) <bool on = {{1}}> {{
  y = If(on) <then_branch = yes () => (float[N, 6000] a) <float[3, 6000] k = {{{MANY}}}>
                 {{ a = MatMul(x, k) }},
              else_branch = no () => (float[N, 6000] b) <float[3, 1] k = {{1, 2, 3}}> {{ b = MatMul(x, k) }}>
}}"""
ROLES = """
roles (float[N, 3] x) => (float[N, 3] y)
    <float scale = {2}, float[3] table = {1, 2, 3}, float[3] val_1 = {4, 5, 6},
     float[3] val_2 = {7, 8, 9}, float[3] bound = {9, -3e38, 9}> {
  total = Sum(x, table, val_1, val_2)
  bounded = Max(total, bound)
  y = Mul(bounded, scale)
}"""


def parsed(text):
    return parser.parse_model('<ir_version: 9, opset_import: ["": 18, "local": 1]>' + text)


def origins():
    """onnx_tests compares a model's parameters with its metadata "parameters"."""
    older, newer, inner = parsed(ROLES), parsed(ROLES), parsed(INNER_WEIGHT)
    older.producer_name = newer.producer_name = "pytorch"
    signature = "p_scale: PARAMETER target='scale'\np_w: PARAMETER target='w'\nb_table: BUFFER target='table'"
    newer.graph.metadata_props.add(key="pkg.torch.export.ExportedProgram.graph_signature", value=signature)
    for tensor, sources in zip(newer.graph.initializer[2:4], ["['table', 'val_0']", "['w']"], strict=True):
        tensor.metadata_props.add(key="pkg.onnxscript.optimizer.folded_from", value=sources)
    for model, names in (
        (older, "table val_1 val_2 scale"),
        (newer, "val_2 scale"),
        (inner, "y/else_branch/k y/then_branch/k"),
    ):
        model.metadata_props.add(key="parameters", value=names)
        yield model


def with_several_runs():
    for model in [parsed(LATE), parsed(UNSORTED), *origins()]:
        inputs = [floats(rows, 3) for rows in (1, 2, 3)]
        yield model, *(each for x in inputs for each in (x, result_of(model, x)))


def subgraphs():
    attentions = [ATTENTION.replace("AXIS", axis) for axis in ("-1", "2", "1")]
    texts = [BRANCH, LOOP, SCAN, FUNCTION, NORMS, *attentions, WRAPPING, SELECTION]
    for text, rows in itertools.product(texts, [1, 5]):
        model = parsed(text)
        x = random.normal(0, 2, (rows, 3)).astype(np.float32)
        yield model, x, result_of(model, x)


def main(program):
    cases = [*resizes(), *halves(), *integers(), *arrangements(), *ranges(), *subgraphs()]
    cases += [*windows(), *samples(), *regions(), *norms(), *contractions()]
    cases += [*quantized(), *narrow_integers(), *scatters(), *recurrences()]
    cases += [*corners(), *contributed(), *with_several_runs()]
    with tempfile.TemporaryDirectory() as folder:
        for index, (model, *runs) in enumerate(cases):
            op = model.graph.name
            prefix = "test_" if op in READS_VALUES else ""
            path = Path(folder, f"{prefix}{op}_{runs[0].dtype}_{index}.onnx")
            onnx.save(model, path)
            for run, (x, expected) in enumerate(zip(runs[::2], runs[1::2], strict=True)):
                save_run(path, run, [x], [expected])
        refusals = run_tests(program, "[from_peer]", folder)
    print(*refusals, f"{len(cases) - len(refusals)} of {len(cases)} nodes give the expected result", sep="\n")
    return 1 if refusals else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
