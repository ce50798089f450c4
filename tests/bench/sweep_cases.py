"""The calls of the operator sweep. `calls(large)` yields each at a small or a large size."""

from dataclasses import dataclass, field

import torch
from torch.nn import functional as f

FLOATS = ("float32", "float64", "float16", "bfloat16")
INTEGERS = ("int64", "int32", "uint8")
NUMBERS = FLOATS + INTEGERS
ALL = (*NUMBERS, "bool")


@dataclass
class Operand:
    """Uniform values. Without a type of its own, it takes that of the call."""

    shape: tuple
    low: float = -2
    high: float = 2
    dtype: str | None = None
    is_constant: bool = False


@dataclass
class Call:
    """`title` starts with the operator's name in tests/torch/operator_table.cpp or sweep.cpp."""

    title: str
    peer: object
    operands: list
    types: tuple = FLOATS
    options: dict = field(default_factory=dict)


def fixed(shape, low=-2, high=2, dtype=None):
    return Operand(shape, low, high, dtype, is_constant=True)


def indices(shape, count):
    return fixed(shape, 0, count, "int64")


def named(names):
    return [(name, getattr(torch, name)) for name in names.split()]


def elementwise(rows):
    x, fraction, positive, mask = (
        Operand(rows),
        Operand(rows, 0.1, 0.9),
        Operand(rows, 1, 4),
        fixed(rows, 0, 2, "bool"),
    )
    for name, peer in named("abs sign square negative relu"):
        yield Call(name, peer, [x], NUMBERS)
    activations = {
        "gelu": f.gelu,
        "silu": f.silu,
        "softplus": f.softplus,
        "hard_sigmoid": f.hardsigmoid,
        "hard_swish": f.hardswish,
    }
    for name, peer in [
        *named("floor ceil round exp expm1 sin cos arctan sinh cosh tanh erf sigmoid"),
        *activations.items(),
    ]:
        yield Call(name, peer, [x])
    for name, peer in named("sqrt rsqrt log log2 log10 lgamma log1p tan arcsin arccos"):
        yield Call(name, peer, [fraction])
    for name, peer in named("isnan isinf isfinite"):
        yield Call(name, peer, [fixed(rows)])
    yield Call("leaky_relu", f.leaky_relu, [x], options={"slope": 0.01})
    yield Call("elu", f.elu, [x], options={"alpha": 1})
    yield Call("prelu", f.prelu, [x, Operand(rows[1:])])
    for name, peer in named("add subtract multiply maximum minimum"):
        yield Call(name, peer, [x, x], NUMBERS)
    yield Call("add a row", torch.add, [x, Operand(rows[1:])])
    yield Call("multiply by a column", torch.multiply, [x, Operand((rows[0], 1))])
    yield Call("scale", lambda x: x * 3, [x], NUMBERS)
    for name, peer in [*named("divide remainder"), ("power", torch.pow)]:
        yield Call(name, peer, [positive, positive], NUMBERS)
    yield Call("floor_divide", torch.floor_divide, [fixed(rows, 1, 99), fixed(rows, 1, 9)], NUMBERS)
    yield Call("arctan2", torch.arctan2, [x, x])
    for number in 2, 3, 0.5, 1.7:
        yield Call(f"power_by {number}", lambda x, n=number: x**n, [positive], options={"number": number})
    yield Call("less", torch.less, [fixed(rows), fixed(rows)], NUMBERS)
    for name, peer in named("logical_and logical_or logical_xor"):
        yield Call(name, peer, [mask, mask], ("bool",))
    yield Call("and", torch.bitwise_and, [fixed(rows, 0, 99)] * 2, (*INTEGERS, "bool"))
    yield Call("logical_not", torch.logical_not, [mask], ("bool",))
    yield Call("where", torch.where, [mask, x, x], ALL)
    yield Call("clip", lambda x: x.clamp(-1, 1), [x], options={"low": -1, "high": 1})
    yield Call("astype", lambda x: x.float(), [x], ALL[1:], {"dtype": "float32"})
    yield Call("astype bfloat16", lambda x: x.bfloat16(), [x], ("float32",), {"dtype": "bfloat16"})


def reductions(rows, images):
    peers = {
        "sum": torch.sum,
        "mean": torch.mean,
        "max": torch.amax,
        "min": torch.amin,
        "logsumexp": torch.logsumexp,
    }
    peers |= {
        "var": torch.var,
        "stddev": torch.std,
        "norm": lambda x, axes: torch.linalg.vector_norm(x, 2, axes),
    }
    for name, peer in peers.items():
        for what, shape, axes in (
            ("rows", rows, [1]),
            ("columns", rows, [0]),
            ("all", rows, [0, 1]),
            ("images", images, [0, 2, 3]),
        ):
            types = ("float32",) if what != "rows" else ALL if name in ("sum", "max") else FLOATS
            options = {"axes": axes, "keepdims": False, "ddof": 1}
            yield Call(
                f"{name} of {what}", lambda x, p=peer, a=axes: p(x, a), [Operand(shape)], types, options
            )
    along_rows = {"axes": [1], "keepdims": False}
    yield Call("prod", lambda x: x.prod(1), [Operand(rows, 0.9, 1.1)], FLOATS, along_rows)
    for name, peer in named("any all"):
        yield Call(name, lambda x, p=peer: p(x, 1), [fixed(rows, 0, 2)], ("bool",), along_rows)
    for axis in 1, 0:
        along, wide = {"axis": axis}, ("float32",) if axis == 0 else None
        for name, peer in [
            *named("softmax log_softmax cumsum"),
            ("normalize", lambda x, a: f.normalize(x, dim=a)),
        ]:
            yield Call(
                f"{name} along {axis}",
                lambda x, p=peer, a=axis: p(x, a),
                [Operand(rows)],
                wide or FLOATS,
                along,
            )
        for name, peer in named("argmax argmin argsort"):
            yield Call(
                f"{name} along {axis}",
                lambda x, p=peer, a=axis: p(x, a),
                [fixed(rows, 0, 200)],
                wide or NUMBERS,
                along,
            )
        yield Call(
            f"sort along {axis}", lambda x, a=axis: x.sort(a)[0], [Operand(rows)], wide or FLOATS, along
        )
        top = along | {"k": 5, "descending": True}
        yield Call(
            f"topk along {axis}", lambda x, a=axis: x.topk(5, a)[0], [Operand(rows)], wide or FLOATS, top
        )
    yield Call("argmax_of_all", torch.argmax, [fixed(rows)])
    yield Call("unique", torch.unique, [fixed(rows, 0, 999)], ("float32", "int64"))
    gaps, places = fixed(rows[1:], 0, 1), fixed(rows, 0, rows[1] / 2)
    yield Call("searchsorted", lambda x, y: torch.searchsorted(x.cumsum(0), y), [gaps, places], ("float32",))
    yield Call("softmax over channels", lambda x: x.softmax(1), [Operand(images)], options={"axis": 1})


def movement(rows, images):
    x, image, (count, width) = Operand(rows), Operand(images), rows
    some = ("float32", "bfloat16", "int64", "bool")
    yield Call("copy", torch.clone, [x], some)
    yield Call("reshape", lambda x: x.reshape(-1), [x], some, {"shape": [-1]})
    yield Call("flatten", lambda x: x.flatten(1), [image], some)
    yield Call("expand_dims", lambda x: x.unsqueeze(0), [x], some, {"axis": 0})
    yield Call("squeeze", lambda x: x.squeeze(0), [Operand((1, *rows))], some, {"axis": 0})
    yield Call("broadcast_to", lambda x: x.broadcast_to(rows), [Operand(rows[1:])], some, {"shape": rows})
    yield Call("transpose", lambda x: x.permute(0, 2, 3, 1), [image], some, {"axes": [0, 2, 3, 1]})
    yield Call("swapaxes", lambda x: x.swapaxes(0, 1), [x], some, {"axis": 0, "other": 1})
    yield Call("flip", lambda x: x.flip(1), [x], some, {"axis": 1})
    yield Call("roll", lambda x: x.roll(3, 1), [x], some)
    yield Call("diag of a matrix", torch.diag, [x], some, {"k": 0})
    yield Call("diag of a vector", torch.diag, [Operand(rows[1:])], some, {"k": 0})
    yield Call("assign", lambda x: x.fill_(0), [fixed(rows)], some)
    half = {"slices": [[None, None, 1], [0, width // 2, 1]]}
    yield Call("slice", lambda x: x[:, : width // 2], [x], some, half)
    part = Operand((count, width // 2))
    yield Call("assign_slice", lambda x, v: x.slice_scatter(v, 1, 0, width // 2), [x, part], some, half)
    yield Call("concatenate", lambda *x: torch.cat(x, 1), [part, part], some, {"axis": 1})
    yield Call("stack", lambda *x: torch.stack(x, 0), [part, part], some, {"axis": 0})
    yield Call("split", lambda x: x.chunk(4, 1)[0], [x], some, {"axis": 1, "count": 4})
    yield Call("unstack", lambda x: x.unbind(0)[0], [Operand((4, count // 4, width))], some, {"axis": 0})
    yield Call("tile", lambda x: x.tile((1, 2)), [part], some, {"shape": [1, 2]})
    yield Call("repeat", lambda x: x.repeat_interleave(2, 1), [part], some, {"axis": 1, "count": 2})
    for mode, name in enumerate(["constant", "replicate", "reflect", "circular"]):
        options = {"widths": [2] * 4, "mode": mode, "value": 0}
        yield Call(f"pad {name}", lambda x, n=name: f.pad(x, [2] * 4, n), [image], FLOATS, options)
    for name, peer in named("tril triu"):
        yield Call(name, peer, [x], some, {"k": 0})
    for axis in 0, 1:
        along, picks, each = (
            {"axis": axis},
            indices(rows[axis : axis + 1], rows[axis]),
            indices(rows, rows[axis]),
        )
        yield Call(f"take along {axis}", lambda x, i, a=axis: x.index_select(a, i), [x, picks], some, along)
        yield Call(f"take_along_axis {axis}", lambda x, i, a=axis: x.gather(a, i), [x, each], some, along)
        for name, peer in ("put", torch.scatter), ("add", torch.scatter_add):
            yield Call(
                f"{name}_along_axis {axis}",
                lambda x, i, v, p=peer, a=axis: p(x, a, i, v),
                [x, each, x],
                some[:3],
                along,
            )
    edges, nodes = (8 * count, width // 8), count
    for how, name in enumerate(["sum", "mean", "amax"]):
        yield Call(
            f"scatter_reduce {name}",
            lambda x, i, v, n=name: x.scatter_reduce(1, i, v, n),
            [x, indices(rows, width), x],
            some[:1],
            {"axis": 1, "reduction": how, "include_self": True},
        )
        yield Call(
            f"segment_{name.removeprefix('a')}",
            lambda v, i, n=name: v.new_zeros(nodes, edges[1]).scatter_reduce(
                0, i[:, None].expand(edges), v, n, include_self=False
            ),
            [Operand(edges), indices(edges[:1], nodes)],
            some[:3] if name == "amax" else some[:2],
            {"count": nodes},
        )
    yield Call("embedding", f.embedding, [indices((2 * count,), 8 * count), Operand((8 * count, width // 4))])
    yield Call(
        "one_hot", lambda i: f.one_hot(i, width), [indices((count,), width)], ("int64",), {"count": width}
    )
    yield Call("full", lambda x: torch.full_like(x, 1), [fixed(rows)], some)
    yield Call("rand", torch.rand_like, [fixed(rows)])
    yield Call("randn", torch.randn_like, [fixed(rows)])
    yield Call("randint", lambda x: torch.randint(100, x.shape), [fixed(rows)], ("int64",))
    yield Call("arange", lambda x: torch.arange(x.numel()), [fixed(rows)], ("int64",))
    yield Call("dropout", lambda x: f.dropout(x, 0.1), [x])


def losses(rows):
    x, share, target, labels = (
        Operand(rows),
        Operand(rows, 0.05, 0.95),
        fixed(rows, 0, 1),
        indices(rows[:1], rows[1]),
    )
    for name in [
        "binary_cross_entropy",
        "binary_cross_entropy_with_logits",
        "l1_loss",
        "mse_loss",
        "huber_loss",
    ]:
        yield Call(name, getattr(f, name), [share, target], options={"reduction": 0, "delta": 1})
    yield Call("cross_entropy", f.cross_entropy, [x, labels])
    for what, given in ("indices", labels), ("soft labels", target):
        yield Call(
            f"weighted_cross_entropy of {what}",
            f.cross_entropy,
            [x, given, fixed(rows[1:], 0.5, 2)],
            options={"smoothing": 0, "reduction": 0},
        )
    frames, batch = rows[0] // 4, rows[1] // 32
    lengths = [fixed((batch,), length, length, "int64") for length in (frames, frames // 4)]
    yield Call(
        "ctc_loss",
        lambda x, *rest: f.ctc_loss(x.log_softmax(-1), *rest),
        [Operand((frames, batch, 32)), fixed((batch, frames // 4), 1, 32, "int64"), *lengths],
        FLOATS[:2],
        {"blank": 0, "reduction": 0, "zero_infinity": False},
    )
    yield Call(
        "in_top_k", lambda x, y: (x.topk(5)[1] == y[:, None]).any(1), [fixed(rows), labels], options={"k": 5}
    )


def recurrent(kind, steps, count, units):
    gates = {"lstm": 4, "gru": 3}[kind] * units

    def peer(x, *weights):
        zeros = x.new_zeros(1, count, units)
        return getattr(torch, kind)(
            x, (zeros, zeros) if kind == "lstm" else zeros, weights, True, 1, 0, True, False, False
        )[0]

    shapes = [(steps, count, units), (gates, units), (gates, units), (gates,), (gates,)]
    return Call(
        kind, peer, [Operand(shape, -0.1, 0.1) for shape in shapes], ("float32", "float64", "bfloat16")
    )


def layers(rows, images, large):
    (count, width), (batch, channels, side, _) = rows, images
    x, image = Operand(rows), Operand(images)
    # PyTorch takes minutes over a float16 convolution or matmul on a CPU without instructions for them.
    fast = ("float32", "float64", "bfloat16")
    inner = width // 2 if large else width
    yield Call(
        "matmul", torch.matmul, [Operand((count // 2, inner)), Operand((inner, inner))], (*fast, "int64")
    )
    yield Call("matmul by a vector", torch.matmul, [x, Operand((width,))], fast)
    heads = Operand((batch, 4, count // 8, 64 if large else 16))
    yield Call(
        "matmul in batches", torch.matmul, [heads, Operand((batch, 4, heads.shape[3], count // 8))], fast
    )
    yield Call(
        "linear", f.linear, [Operand((count // 2, inner)), Operand((inner, inner)), Operand((inner,))], fast
    )
    for equation, operands in ("bhqd,bhkd->bhqk", [heads, heads]), ("bd,bd->b", [x, x]):
        peer = lambda *x, e=equation: torch.einsum(e, *x)  # noqa: E731
        yield Call(f"einsum {equation}", peer, operands, fast, {"equation": equation})
    yield Call(
        "grid_sample",
        lambda x, grid: f.grid_sample(x, grid, align_corners=False),
        [image, Operand((batch, side, side, 2), -1, 1)],
        FLOATS[:2],
        {"mode": 0, "padding": 0, "align_corners": False},
    )
    for causal in False, True:
        attend = lambda *x, c=causal: f.scaled_dot_product_attention(*x, is_causal=c)  # noqa: E731
        yield Call(
            "attention" + " causal" * causal, attend, [heads] * 3, fast, {"causal": causal, "alignment": 0}
        )
    for n, extent in (1, (side * side,)), (2, (side, side)), (3, (side // 4, side // 2, side // 2)):
        signal, types = Operand((batch, channels, *extent)), fast if n == 2 else ("float32",)
        for title, window, stride, groups in (
            ("", 3, 1, 1),
            (" 1x1", 1, 1, 1),
            (" strided", 3, 2, 1),
            (" depthwise", 3, 1, channels),
        ):
            settings = {
                "stride": [stride] * n,
                "padding": [window // 2] * n,
                "dilation": [1] * n,
                "groups": groups,
            }
            weight = Operand((channels, channels // groups, *[window] * n))
            peer = lambda x, w, n=n, s=settings: getattr(f, f"conv{n}d")(x, w, **s)  # noqa: E731
            if n == 2 or not title:
                yield Call(f"conv{n}d{title}", peer, [signal, weight], types, settings)
        settings = {
            "stride": [2] * n,
            "padding": [0] * n,
            "dilation": [1] * n,
            "groups": 1,
            "output_padding": [0] * n,
        }
        peer = lambda x, w, n=n, s=settings: getattr(f, f"conv_transpose{n}d")(x, w, **s)  # noqa: E731
        yield Call(
            f"conv_transpose{n}d",
            peer,
            [signal, Operand((channels, channels // 4, *[2] * n))],
            types,
            settings,
        )
        pooling = {
            "window": [2] * n,
            "stride": [2] * n,
            "padding": [0] * n,
            "ceil_mode": False,
            "count_padding": True,
        }
        for name in f"max_pool{n}d", f"avg_pool{n}d":
            yield Call(
                name,
                lambda x, name=name: getattr(f, name)(x, 2),
                [signal],
                FLOATS if n == 2 else types,
                pooling,
            )
    yield Call("global_avg_pool2d", lambda x: x.mean((2, 3), keepdim=True), [image])
    for kind in "avg", "max":
        for size in 7, side // 4:
            peer = lambda x, k=kind, s=size: getattr(f, f"adaptive_{k}_pool2d")(x, s)  # noqa: E731
            yield Call(f"adaptive_{kind}_pool to {size}", peer, [image], options={"shape": [size] * 2})
    for mode, name in enumerate(["nearest", "bilinear"]):
        options = {"shape": [side, side], "mode": mode, "align_corners": False}
        smaller = Operand((batch, channels, side // 2, side // 2))
        yield Call(
            f"resize {name}", lambda x, n=name: f.interpolate(x, side, mode=n), [smaller], options=options
        )
    scale = Operand((channels,), 0.5, 2)
    for training in True, False:
        state = [Operand((channels,), 0.5, 2, "float32")] * 2 + [fixed((channels,), 0.5, 2, "float32")] * 2
        peer = lambda x, g, b, m, v, t=training: f.batch_norm(x, m.clone(), v.clone(), g, b, t)  # noqa: E731
        yield Call(
            f"batch_norm {'training' if training else 'evaluating'}",
            peer,
            [image, *state],
            ("float32", "float16", "bfloat16"),
            {"training": training},
        )
    yield Call(
        "layer_norm", lambda x, *w: f.layer_norm(x, (width,), *w), [x, Operand((width,)), Operand((width,))]
    )
    yield Call(
        "group_norm", lambda x, *w: f.group_norm(x, 4, *w), [image, scale, scale], options={"groups": 4}
    )
    yield Call("rms_norm", lambda x, gamma: f.rms_norm(x, (width,), gamma), [x, Operand((width,))])
    yield Call("gelu_tanh", lambda x: f.gelu(x, approximate="tanh"), [x])
    yield Call("swiglu", lambda gate, x: f.silu(gate) * x, [x, x])
    for kind in "lstm", "gru":
        yield recurrent(kind, *((32, 32, 256) if large else (8, 4, 32)))


def science(side):
    """Random matrices are regular. Only one triangle of a symmetric one is read."""
    types = ("float32", "float64")
    for title, batch, n in ("one", (), side // 2), ("batch", (side,), 8):
        a, b = Operand((*batch, n, n)), Operand((*batch, n, 4))
        yield Call(f"solve {title}", torch.linalg.solve, [a, b], types)
        for name in "inv", "det", "svdvals", "eigvalsh", "pinv":
            yield Call(f"{name} {title}", getattr(torch.linalg, name), [a], types, {"upper": False})
        yield Call(f"qr {title}", lambda a: torch.linalg.qr(a).Q, [a], types)
    for n in side, side - 3:
        peer = lambda x: torch.view_as_real(torch.fft.rfft(x))  # noqa: E731
        yield Call(f"rfft of {n}", peer, [Operand((side, n))], types, {"n": None, "axis": -1, "norm": 0})
    peer = lambda x: torch.view_as_real(torch.fft.rfft2(x))  # noqa: E731
    yield Call("rfft2", peer, [Operand((side, side))], types, {"s": [], "axes": [], "norm": 0})


def calls(large):
    rows, images = ((1024, 1024), (16, 64, 32, 32)) if large else ((32, 64), (2, 16, 8, 8))
    yield from elementwise(rows)
    yield from reductions(rows, images)
    yield from movement(rows, images)
    yield from losses(rows)
    yield from layers(rows, images, large)
    yield from science(rows[1])
