"""A case for each of MXNet's operators, aliases and attributes."""

import detection_cases
import mxnet as mx
import numpy as np
from cases import WEIGHT, Case, normal, positive, single, whole

W = WEIGHT


def image():
    return normal(2, 4, 9, 8)


def exact(x):
    """For float64 MXNet runs its own kernels, and not oneDNN's, which depart from them in these cases."""
    return np.float64(x)


def products():
    for op in ("Convolution", "Convolution_v1"):
        yield single(op, [image(), W, W], kernel=(3, 3), num_filter=5)
    conv = {"kernel": (3, 2), "num_filter": 6, "stride": (2, 1), "pad": (1, 2), "num_group": 2}
    yield single("Convolution", [image(), W], **conv, dilate=(2, 3), no_bias=True, workspace=512)
    yield single("Convolution", [image(), W, W], kernel="[3,3]", num_filter=4, num_group=4, stride="()")
    yield single("Convolution", [normal(2, 3, 11), W, W], kernel=3, num_filter=2, pad="(1L,)", layout="NCW")
    yield single("Convolution", [normal(2, 2, 4, 5, 6), W, W], kernel=(2, 3, 3), num_filter=3, pad=(1, 0, 1))
    yield single("Deconvolution", [image(), W], kernel=(3, 3), num_filter=5)
    yield single("Deconvolution", [image(), W, W], **conv, adj=(1, 0), no_bias=False)
    yield single("Deconvolution", [image(), W], kernel=(3, 3), num_filter=2, dilate=(2, 2), stride=(2, 2))
    for target in ((18, 16), (17, 15)):
        yield single(
            "Deconvolution",
            [exact(image()), W],
            kernel=(4, 4),
            num_filter=2,
            stride=(2, 2),
            target_shape=target,
        )
    yield single("Deconvolution", [normal(2, 3, 7), W], kernel=(4,), num_filter=2, stride=(2,), pad=(1,))
    yield single("FullyConnected", [image(), W, W], num_hidden=5)
    yield single("FullyConnected", [image(), W], num_hidden=5, flatten=False, no_bias="true")
    yield single("dot", [normal(5), normal(5)])
    yield single("dot", [normal(2, 3, 5), normal(5, 4, 2)])
    for a, b in ((False, False), (True, False), (False, True), (True, True)):
        left, right = (5, 3) if a else (3, 5), (4, 5) if b else (5, 4)
        yield single("dot", [normal(*left), normal(*right)], transpose_a=a, transpose_b=b)
        yield single("batch_dot", [normal(2, *left), normal(2, *right)], transpose_a=a, transpose_b=b)
    yield single("dot", [normal(5, 2, 3), normal(4, 2, 5)], transpose_a=True, transpose_b=True)


def pooling():
    for kind in ("max", "avg", "sum"):
        yield single("Pooling", [image()], kernel=(2, 3), pool_type=kind)
        yield single("Pooling", [image()], kernel=(7, 7), pool_type=kind, global_pool=True, pad=(1, 1))
        yield single("Pooling", [normal(2, 3, 4, 5, 6)], pool_type=kind, global_pool=True)
        yield single("Pooling", [normal(2, 3, 10)], kernel=(3,), stride=(2,), pad=(1,), pool_type=kind)
        yield single("Pooling", [normal(2, 2, 5, 5, 6)], kernel=(2, 3, 2), stride=(2, 1, 2), pool_type=kind)
        yield single(
            "Pooling", [normal(2, 7, 6, 3)], kernel=(3, 2), stride=(2, 2), pool_type=kind, layout="NHWC"
        )
        for convention in ("valid", "full"):
            window = {"pool_type": kind, "pooling_convention": convention, "stride": (2, 2), "pad": (1, 1)}
            yield single("Pooling", [exact(image())], kernel=(3, 3), **window)
            yield single("Pooling_v1", [image()], kernel=(3, 3), **window)
            if kind != "max":  # the last row of windows starts in the padding
                yield single("Pooling", [exact(image())], kernel=(2, 3), **window)
                yield single("Pooling", [image()], kernel=(2, 3), **window, trains=False)
    for convention in ("valid", "full"):
        window = {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "pooling_convention": convention}
        yield single("Pooling", [image()], pool_type="avg", count_include_pad=False, **window)
    for p in (1, 2, 3):
        yield single("Pooling", [positive(2, 3, 6, 7)], kernel=(2, 3), pad=(1, 0), pool_type="lp", p_value=p)
    for size in ("()", 3, (4, 5)):
        yield single("_contrib_AdaptiveAvgPooling2D", [image()], output_size=size)


def resizing():
    nearest = {"scale": 2, "sample_type": "nearest"}
    yield single("UpSampling", [image()], **nearest, num_args=1)
    for mode in ("concat", "sum"):
        yield single(
            "UpSampling",
            [normal(2, 3, 4, 6), normal(2, 3, 2, 3)],
            **nearest,
            num_args=2,
            multi_input_mode=mode,
        )
    for scale in (2, 3):
        yield single(
            "UpSampling", [image(), W], scale=scale, sample_type="bilinear", num_filter=4, num_args=2
        )
    resize = "_contrib_BilinearResize2D"
    yield single(resize, [image()], height=13, width=5)
    yield single(resize, [image()], height=13, width=5, align_corners=False)
    for mode in ("size", "odd_scale"):
        yield single(resize, [image()], scale_height=1.5, scale_width=0.7, mode=mode)
    for mode in ("to_even_down", "to_even_up", "to_odd_down", "to_odd_up"):
        yield single(resize, [image()], mode=mode)
    yield single(resize, [image(), normal(2, 1, 5, 11)], mode="like")


def normalization():
    statistics = [W] * 4
    for op in ("BatchNorm", "BatchNorm_v1"):
        yield single(op, [image(), *statistics])
        yield single(op, [normal(6, 3), *statistics], fix_gamma=False, eps=0.1, momentum=0.7)
    yield single("_contrib_SyncBatchNorm", [image(), *statistics], fix_gamma=False, key="one", ndev=1)
    yield single("BatchNorm", [image(), *statistics], fix_gamma=False, use_global_stats=True)
    yield single("BatchNorm", [image(), *statistics], fix_gamma=0, axis=-1)
    yield single("BatchNorm", [image(), *statistics], output_mean_var=True, trains=False)
    yield single("LayerNorm", [image(), W, W])
    yield single("LayerNorm", [image(), W, W], axis=1, eps=0.1)
    yield single("LayerNorm", [image(), W, W], output_mean_var=True, trains=False)
    yield single("InstanceNorm", [0.1 * image(), W, W])
    yield single("LRN", [30 * image()], nsize=3)
    yield single("LRN", [image()], nsize=5, alpha=0.5, beta=0.6, knorm=1.5)
    yield single("L2Normalization", [image()])
    for mode in ("channel", "spatial"):
        yield single("L2Normalization", [image()], mode=mode, eps=0.5)


def activations():
    for kind in ("relu", "sigmoid", "tanh", "softrelu", "softsign"):
        yield single("Activation", [image()], act_type=kind)
    yield single("LeakyReLU", [image()])
    for kind in ("leaky", "elu", "gelu"):
        yield single("LeakyReLU", [image()], act_type=kind, slope=0.6)
    # For these two, what MXNet gives as the gradient is not the derivative of what it computes.
    yield single("LeakyReLU", [image()], act_type="selu", trains=False)
    yield single("SoftmaxActivation", [normal(3, 5, 2)], trains=False)
    yield single("LeakyReLU", [image(), W], act_type="prelu")
    yield single("LeakyReLU", [normal(3, 5), W], act_type="prelu")
    yield single("hard_sigmoid", [3 * image()])
    yield single("hard_sigmoid", [3 * image()], alpha=0.3, beta=0.4)
    yield single("Dropout", [image()], p=0.3, is_random=True)
    yield single("Dropout", [image()], p=0, mode="always", axes=(1,))
    for op in ("softmax", "log_softmax"):
        yield single(op, [image()])
        yield single(op, [image()], axis=1, temperature=2.5)
        yield single(op, [image()], dtype="float64")
    yield single("softmax", [normal(3, 5), np.int32([2, 5, 1])], use_length=True)
    yield single("SoftmaxActivation", [normal(3, 5)])
    yield single("SoftmaxActivation", [image()], mode="channel")


def losses():
    yield single("Softmax", [normal(4, 5), whole(0, 5, 4)])
    yield single("SoftmaxOutput", [normal(4, 5), positive(4, 5)], grad_scale=0.5, normalization="batch")
    yield single("SoftmaxOutput", [normal(4, 5), whole(0, 5, 4)], smooth_alpha=0.2)
    yield single("SoftmaxOutput", [exact(image()), W], trains=False)
    layouts = (
        ({}, (6, 3), (6,)),
        ({"multi_output": True}, (6, 3, 2, 3), (6, 2, 3)),
        ({"preserve_shape": True}, (6, 2, 3), (6, 2)),
    )
    for layout, shape, labels in layouts:
        for normalization in ("null", "batch", "valid"):
            for ignores in (False, True):
                options = {"normalization": normalization, "use_ignore": ignores, "ignore_label": 1}
                yield single(
                    "SoftmaxOutput", [normal(*shape), whole(0, 3, *labels)], grad_scale=2, **layout, **options
                )
    yield single("SoftmaxOutput", [normal(8, 3), whole(-1, 3, 8)], use_ignore=True, smooth_alpha=0.1)
    for op in ("LinearRegressionOutput", "LogisticRegressionOutput", "MAERegressionOutput"):
        yield single(op, [normal(4, 1), normal(4)])
        yield single(op, [normal(4, 3, 2), normal(4, 3, 2)], grad_scale=3)
    for normalization in ("null", "batch", "valid"):
        yield single("MakeLoss", [normal(4, 3)], grad_scale=2, normalization=normalization, valid_thresh=0.2)
    for op in ("make_loss", "BlockGrad", "stop_gradient", "_copy", "identity"):
        yield single(op, [normal(4, 3)])


def shapes():
    x = normal(2, 3, 4)
    for op in ("Flatten", "flatten", "zeros_like", "ones_like", "transpose", "SwapAxis"):
        yield single(op, [x])
    for codes in (
        (4, 0, 2),
        (0, -1),
        (-3, 0),
        (-4, 1, 2, -2),
        (2, -4, -1, 3, -2),
        (-2, 1, 1),
        (0, -3),
        (-1,),
    ):
        yield single("Reshape", [x], shape=codes)
    yield single("reshape", [normal(10, 5, 4)], shape=(-1, 0), reverse=True)
    yield single("reshape", [x], shape=(0, -3), reverse=True)
    yield single("Reshape", [x], target_shape=(0, 6))
    yield single("Reshape", [x], target_shape=(7, 0, 2), keep_highest=True)
    yield single("Reshape", [x], target_shape=(0, 0), shape=(4, 6))
    yield single("reshape_like", [x, normal(6, 4)])
    yield single("reshape_like", [x, normal(5, 6, 2)], lhs_begin=1, rhs_begin=-2, rhs_end=3)
    yield single("transpose", [x], axes=(1, 2, 0))
    yield single("swapaxes", [x], dim1=2, dim2=1)
    yield single("expand_dims", [x], axis=-1)
    yield single("squeeze", [normal(1, 3, 1)])
    yield single("squeeze", [normal(1, 1)])
    yield single("squeeze", [normal(1, 3, 1, 1)], axis=(0, -1))
    yield single("reverse", [x], axis=(0, 2))
    yield single("flip", [x], axis=1)
    yield single("tile", [x], reps=(2, 3))
    yield single("repeat", [x], repeats=2)
    yield single("repeat", [x], repeats=2, axis=1)
    yield single("broadcast_to", [normal(2, 1, 3)], shape=(0, 4, 3))
    for op in ("broadcast_axis", "broadcast_axes"):
        yield single(op, [normal(1, 2, 1)], axis=(0, 2), size=(3, 4))
    yield single("broadcast_like", [normal(2, 1, 4), x])
    yield single("broadcast_like", [normal(5, 1), x], lhs_axes=(1,), rhs_axes=(2,))
    yield single("_zeros", [], shape=(2, 3), ctx="cpu(0)", trains=False)
    yield single("_ones", [], shape=(2, 3), dtype="int32", trains=False)
    yield single("_arange", [], start=5, stop=None, infer_range=False, dtype="int32", trains=False)
    yield single("_arange", [], start=2, stop=-1.1, step=-0.5, repeat=3, trains=False)
    yield single("_arange", [], start=-3, stop=9, step=2, repeat=2, dtype="int64", trains=False)
    yield single("_contrib_arange_like", [x], start=1, step=0.5, repeat=5, trains=False)
    yield single("_contrib_arange_like", [x], axis=-2, trains=False)
    yield single("shape_array", [x], trains=False)
    yield single("_full", [], shape=(2, 3), value=1.5, trains=False)
    for op, dtype in (
        ("Cast", "int32"),
        ("cast", "float16"),
        ("Cast", "float64"),
        ("amp_cast", "float32"),
        ("Cast", "int8"),
    ):
        yield single(op, [10 * x], dtype=dtype, trains=dtype == "float64")


def slices():
    x = normal(2, 6, 4)
    yield single("Concat", [x, normal(2, 1, 4), normal(2, 3, 4)], num_args=3)
    yield single("concat", [x, normal(2, 6, 1)], num_args=2, dim=-1)
    yield single("_rnn_param_concat", [normal(3), normal(4)], num_args=2, dim=0)
    yield single("stack", [x, 2 * x], num_args=2)
    yield single("stack", [x, 2 * x], num_args=2, axis=-1)
    yield single("SliceChannel", [x], num_outputs=3)
    yield single("split", [x], num_outputs=4, axis=-1, squeeze_axis=1)
    yield single("slice", [x], begin=(None, 1), end=(1, -1))
    yield single("crop", [x], begin=(0, None, -1), end=(None, None, 0), step=(None, 2, -2))
    yield single("slice_axis", [x], axis=-2, begin=-4, end=None)
    yield single("slice_axis", [x], axis=2, begin=1, end=3)
    yield single("slice_like", [x, normal(1, 5, 2)])
    yield single("slice_like", [x, normal(1, 5, 2)], axes=(-1, 1))
    yield single("Crop", [image()], num_args=1, h_w=(4, 5), offset=(2, 1))
    yield single("Crop", [image(), normal(2, 1, 4, 5)], num_args=2, center_crop=True)
    yield single("pad", [normal(2, 2, 3, 3, 3)], mode="constant", pad_width=(0, 0, 0, 0, 1, 0, 0, 1, 2, 2))
    for mode in ("constant", "edge", "reflect"):
        yield single("Pad", [image()], mode=mode, pad_width=(0, 0, 0, 0, 1, 2, 3, 0), constant_value=1.5)


def indexing():
    x = normal(5, 3, 4)
    yield single("Embedding", [np.int32(whole(0, 6, 3, 4)), W], input_dim=6, output_dim=5)
    yield single("Embedding", [whole(-2, 9, 3, 4), W], input_dim=6, output_dim=5, trains=False)
    yield single("take", [x, whole(0, 5, 2, 3)])
    yield single("take", [x, whole(0, 3, 4)], axis=1, mode="raise")
    for mode in ("clip", "wrap"):
        yield single("take", [x, whole(-6, 9, 2, 3)], axis=-1, mode=mode)
        yield single("pick", [x, whole(-6, 9, 5, 3)], mode=mode)
    yield single("pick", [x, whole(0, 3, 5, 1, 4)], axis=1, keepdims=True)
    yield single("gather_nd", [x, whole(0, 3, 2, 6, 2)])
    yield single("gather_nd", [x, whole(-3, 3, 3, 7)], trains=False)
    yield single("one_hot", [whole(-1, 6, 3, 4)], depth=4, trains=False)
    yield single("one_hot", [whole(0, 4, 5)], depth=4, on_value=8, off_value=1, dtype="int32", trains=False)
    for op in ("SequenceMask", "SequenceLast", "SequenceReverse"):
        yield single(op, [x])
        yield single(op, [x, np.float32([2, 5, 1])], use_sequence_length=True)
    yield single("SequenceMask", [x, whole(1, 4, 5)], use_sequence_length=True, axis=1, value=-2)
    yield single("SequenceLast", [x, whole(1, 4, 5)], use_sequence_length=True, axis=1)


def recurrent():
    for mode in ("lstm", "gru", "rnn_relu", "rnn_tanh"):
        for layers, directions in ((1, 1), (2, 2)):
            states = [normal(layers * directions, 3, 4) for _ in range(2 if mode == "lstm" else 1)]
            options = {"num_layers": layers, "bidirectional": directions == 2, "state_outputs": layers == 2}
            yield single("RNN", [normal(5, 3, 6), W, *states], mode=mode, state_size=4, **options)
    inputs = [normal(5, 3, 6), W, normal(2, 3, 4), normal(2, 3, 4)]
    yield single("RNN", inputs, mode="lstm", state_size=4, num_layers=2, p=0.5, is_random=True)
    inputs = [normal(5, 3, 6), W, normal(4, 3, 2), normal(4, 3, 4)]
    options = {"num_layers": 2, "bidirectional": True, "state_outputs": True, "projection_size": 2}
    yield single("RNN", inputs, mode="lstm", state_size=4, **options, trains=False)


def arithmetic():
    alike = """elemwise_add _plus _Plus _add _grad_add elemwise_sub _minus _Minus _sub elemwise_mul _mul _Mul
        elemwise_div _div _Div _maximum _Maximum _minimum _Minimum _power _Power _mod"""
    for op in alike.split():
        yield single(op, [positive(3, 4), positive(3, 4)], trains=op != "_grad_add")
    for name in ("add", "plus", "sub", "minus", "mul", "div", "maximum", "minimum", "power", "mod"):
        yield single(f"broadcast_{name}", [positive(3, 1, 4), positive(2, 1)])
    for name in ("Plus", "Minus", "RMinus", "Mul", "Div", "RDiv", "Power", "RPower", "Maximum", "Minimum"):
        yield single(f"_{name}Scalar", [positive(3, 4)], scalar=1.25)
        yield single(f"_{name.lower()}_scalar", [positive(3, 4)], scalar="2e-01", is_int=False)
    for op in ("_mod_scalar", "_rmod_scalar"):
        yield single(op, [normal(3, 4)], scalar=0.7, trains=False)
    yield single("_div_scalar", [np.int32([7, -7, 9])], scalar=2, is_int=True, trains=False)
    for name in ("equal", "not_equal", "greater", "greater_equal", "lesser", "lesser_equal"):
        yield single(f"_{name}", [whole(0, 3, 4, 5), whole(0, 3, 4, 5)])
        yield single(f"broadcast_{name}", [whole(0, 3, 4, 5), whole(0, 3, 1, 5)])
        yield single(f"_{name}_scalar", [whole(0, 3, 4, 5)], scalar=1)
    for op in ("add_n", "ElementWiseSum"):
        yield single(op, [normal(3, 4) for _ in range(3)], num_args=3)
    yield single("clip", [whole(-3, 9, 5, 6)], a_min=0, a_max=6)
    yield single("where", [whole(0, 2, 3, 4), normal(3, 4), normal(3, 4)])
    yield single("where", [np.float32([1, 0, 2]), normal(3, 4), normal(3, 4)])
    functions = """relu sigmoid tanh softsign negative abs sign floor ceil square exp expm1 sin cos arctan
        sinh cosh erf"""
    for op in functions.split():
        yield single(op, [normal(3, 4)])
    yield single("log2", [np.float32(2.0 ** np.arange(-30, 30))], tolerance=0, trains=False)
    for op in ("sqrt", "rsqrt", "reciprocal", "log", "log2", "log10", "log1p", "tan", "arcsin", "arccos"):
        yield single(op, [positive(3, 4) / 2])


def ordering():
    x = normal(3, 4, 5)
    for options in ({}, {"axis": 1, "is_ascend": False}, {"axis": None}):
        yield single("sort", [x], **options, saves=False, trains=options.get("axis") == 1)
        yield single("argsort", [x], **options, saves=False, trains=False)
    for kind in ("value", "indices", "mask", "both"):
        yield single("topk", [x], k=2, axis=1, ret_typ=kind, saves=False, trains=kind == "value")
    for options in (
        {},
        {"k": 0, "is_ascend": True, "dtype": "int32"},
        {"k": 7, "axis": None, "ret_typ": "mask"},
    ):
        yield single("topk", [x], **options, saves=False, trains=False)


def attention():
    op = "_contrib_interleaved_matmul_"
    yield single(op + "selfatt_qk", [normal(5, 2, 36)], heads=3)
    yield single(op + "selfatt_valatt", [normal(5, 2, 36), normal(6, 5, 5)], heads=3)
    yield single(op + "encdec_qk", [normal(7, 2, 12), normal(5, 2, 24)], heads=3)
    yield single(op + "encdec_valatt", [normal(5, 2, 24), normal(6, 7, 5)], heads=3)
    yield single("_contrib_div_sqrt_dim", [normal(2, 3, 5)])


def reductions():
    x = normal(3, 4, 5)
    for op in ("sum", "mean", "max", "min", "prod"):
        yield single(op, [x[:2, :2]])
        yield single(op, [x], axis=(0, -1), keepdims=True)
        yield single(op, [x], axis=1, exclude=True)
    yield single("sum", [x], axis="()", keepdims=True, exclude=True)
    for op in ("sum_axis", "max_axis", "min_axis"):
        yield single(op, [x], axis=1)
    for op in ("argmax", "argmin"):
        yield single(op, [x], axis=-1, trains=False)
        yield single(op, [x], axis=1, keepdims=True, trains=False)
        yield single(op, [x[0, 0]], trains=False)


def unrolled(title, cell):
    """A cell of mx.rnn over two steps. Its first states have no batch size, and it saves its gates apart."""
    outputs, states = cell.unroll(2, mx.sym.var("data"), merge_outputs=True, layout="TNC")
    text = mx.sym.Group([outputs, *(state for state in states if isinstance(state, mx.sym.Symbol))]).tojson()
    return Case(title, text, {"data": normal(2, 3, 5)}, rewrite=cell.unpack_weights)


def graphs():
    for mode in ("lstm", "gru", "rnn_tanh"):
        cell = mx.rnn.FusedRNNCell(
            4, num_layers=2, mode=mode, bidirectional=mode != "gru", get_next_state=True
        )
        yield unrolled(f"unpacked {mode}", cell)
    for cell in (mx.rnn.LSTMCell(4), mx.rnn.GRUCell(4), mx.rnn.RNNCell(4)):
        yield unrolled(f"unrolled {type(cell).__name__}", cell)
    data = mx.sym.var("data")
    empty = mx.sym.Pooling(data, kernel=(2, 3), stride=(2, 2), pad=(1, 1), pooling_convention="full")
    # Those give the lowest float, which would hide any error in the rest.
    yield Case("maxima of empty windows", empty.clip(-9, 9).tojson(), {"data": exact(image())})
    joined = mx.sym.concat(data, mx.sym.ones((0, 2)), dim=1)
    yield Case(
        "an unknown batch, joined",
        (joined + mx.sym.var("data1")).tojson(),
        {"data": normal(3, 4), "data1": normal(3, 6)},
    )
    scores = mx.sym.FullyConnected(data, num_hidden=3, flatten=False).reshape((-1, 3))
    loss = mx.sym.SoftmaxOutput(scores, mx.sym.var("label").reshape((-1,)))
    yield Case("a reshaped label", loss.tojson(), {"data": normal(2, 4, 5), "label": whole(0, 3, 2, 4)})
    half = mx.sym.LeakyReLU(mx.sym.cast(data, "float16"), act_type="prelu")
    half = mx.sym.cast(mx.sym.BatchNorm(half, fix_gamma=False).relu(), "float32")
    yield Case("float16", half.tojson(), {"data": image()}, trains=False, tolerance=5e-3)
    for layer in (mx.gluon.rnn.LSTM(4, 2, bidirectional=True), mx.gluon.rnn.GRU(4, layout="NTC")):
        # Before its first call, the layer's weights have an unknown width.
        yield Case(f"Gluon's {type(layer).__name__}", layer(data).tojson(), {"data": normal(3, 2, 5)})


FAMILIES = [
    products,
    pooling,
    resizing,
    normalization,
    activations,
    losses,
    shapes,
    slices,
    indexing,
    recurrent,
    arithmetic,
    reductions,
    ordering,
    attention,
    graphs,
    *detection_cases.FAMILIES,
]


def all_cases():
    return [case for family in FAMILIES for case in family()]
