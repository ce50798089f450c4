"""For each operator, a function that draws a call: (operands, options, what PyTorch does with them)."""

import boxes
import torch
from torch.nn import functional as f

FLOATS = [torch.float32] * 3 + [torch.float64, torch.float16, torch.bfloat16]
NUMBERS = [*FLOATS, torch.int32, torch.int64, torch.uint8]
ALL = [*NUMBERS, torch.bool]
REDUCTIONS = ["mean", "sum", "none"]
CASES = {}
# These have no second derivative, here or in PyTorch.
FIRST_ORDER = {"lstm", "gru", "hard_sigmoid", "linear_cross_entropy", "grid_sample", "ctc_loss"}
EAGER_ONLY = {"nms", "unique"}
# At whole operands these have poles, or PyTorch takes a one-sided slope.
NO_SEAMS = {"lgamma", "grid_sample"}


def case(*names, **table):
    """Registers a function under each name. With keywords, it is also given that name's value."""

    def register(draw):
        CASES.update(dict.fromkeys(names, draw))
        CASES.update({name: lambda r, value=value: draw(r, value) for name, value in table.items()})

    return register


def same(names):
    return {name: getattr(torch, name) for name in names.split()}


def size(r, least=0):
    return max(least, r.choice([0, 1, 1, 2, 2, 3, 3, 4, 5, 8, 16]))


def shape(r, ranks=(0, 4), least=0):
    sizes = [size(r, least) for _ in range(r.randint(*ranks))]
    return sizes if torch.Size(sizes).numel() <= 2000 else shape(r, ranks, least)


def shrunk(r, sizes):
    return [r.choice([n, n, 1]) for n in sizes[r.randint(0, len(sizes)) // 2 :]]


def axis_of(r, x):
    return r.randrange(-x.dim(), x.dim())


def values(sizes, dtype, low=-2, high=2):
    if dtype.is_floating_point:
        return (torch.rand(sizes, dtype=torch.float64) * (high - low) + low).to(dtype)
    low = low if dtype.is_signed else max(low, 0)
    return torch.randint(-int(-low // 1), int(high) + 1, sizes).to(dtype)


def operand(r, types=ALL, ranks=(0, 4), least=0, low=-2, high=2):
    return values(shape(r, ranks, least), r.choice(types), low, high)


def floats(r, *shapes):
    dtype = r.choice(FLOATS)
    return [values(sizes, dtype, -1, 1) for sizes in shapes]


def constant(x):
    x.is_constant = True
    return x


@case(**same("abs sign square floor ceil round negative relu"))
def keeping_type(r, function):
    return [operand(r, NUMBERS)], {}, function


@case(
    **same("exp expm1 sin cos arctan sinh cosh tanh erf sigmoid isnan isinf isfinite logical_not"),
    copy=torch.clone,
)
def of_any_type(r, function):
    return [operand(r)], {}, function


@case(**same("sqrt rsqrt log log2 log10 log1p tan arcsin arccos"))
def of_fractions(r, function):
    return [operand(r, FLOATS, low=0.1, high=0.9)], {}, function


@case(
    gelu_tanh=lambda x: f.gelu(x, approximate="tanh"),
    gelu=f.gelu,
    silu=f.silu,
    softplus=f.softplus,
    hard_sigmoid=f.hardsigmoid,
    hard_swish=f.hardswish,
)
def activation(r, function):
    x = operand(r, FLOATS, low=-5, high=5)
    return [x.masked_fill(x.abs() == 3, 1)], {}, function


def elu(x, alpha):
    """At 0, PyTorch's takes the first derivative from the left but the second from the right."""
    return torch.where(x == 0, alpha * x.expm1(), f.elu(x, alpha))


@case(leaky_relu=("slope", f.leaky_relu), elu=("alpha", elu))
def sloped(r, named):
    slope = r.random()
    return [operand(r, FLOATS)], {named[0]: slope}, lambda x: named[1](x, slope)


@case("prelu")
def prelu(r):
    sizes = shape(r, (2, 4), 1)

    def symmetric(x, slopes):
        """At 0, the two mixed derivatives of PyTorch's differ."""
        return torch.where(x == 0, x * slopes.reshape(-1, *[1] * (x.dim() - 2)), f.prelu(x, slopes))

    return floats(r, sizes, [r.choice([1, sizes[1]])]), {}, symmetric


def pair(r, types, low=-2):
    """PyTorch ranks a scalar's type below an array's, so scalars come in one type."""
    sizes = shape(r)
    first, second = shrunk(r, sizes), shrunk(r, sizes)
    dtype = r.choice(types)
    return [values(first, dtype, low), values(second, r.choice(types) if first and second else dtype, low)]


def compare(a, b):
    return a == b, a != b, a < b, a <= b, a > b, a >= b


@case(**same("add multiply maximum minimum logical_and logical_or logical_xor"), compare=compare)
def of_two(r, function):
    return pair(r, ALL), {}, function


@case(**same("subtract divide floor_divide remainder arctan2"), power=torch.pow)
def of_two_positive(r, function):
    operands = pair(r, NUMBERS[:-1] if function is torch.arctan2 else NUMBERS, 0.5)  # it negates a uint8
    return [constant(x) for x in operands] if function is torch.floor_divide else operands, {}, function


@case("with_numbers")
def with_numbers(r):
    return [operand(r, NUMBERS)], {}, lambda x: (x + 2, 2.5 * x, 3 / (x.abs() + 1), x >= 1)


@case("where")
def where(r):
    a, b = pair(r, ALL)
    return [values(shrunk(r, a.shape), torch.bool, 0, 1), a, b], {}, torch.where


@case("clip")
def clip(r):
    low, high = r.choice([(-0.3, 1.1), (-1.0, 1.0)])

    def inclusive(x):
        """As in MXNet, a value on a bound keeps its gradient, and so can leave it."""
        return torch.where((x == low) | (x == high), x, x.clamp(low, high))

    return [operand(r, NUMBERS)], {"low": low, "high": high}, inclusive


@case("clip_to_arrays")
def clip_to_arrays(r):
    sizes = shape(r)
    x, low, high = floats(r, sizes, shrunk(r, sizes), shrunk(r, sizes))
    return [2 * x, -low.abs(), high.abs() + 1], {}, torch.clamp


@case("power_with_numbers")
def power_with_numbers(r):
    number = r.choice([0.0, 0.5, 1.0, 2.0, 3.0])
    operands = [operand(r, FLOATS, low=0.1) for _ in range(2)]
    return operands, {"number": number}, lambda x, y: (x**number, number**y)


@case("astype")
def astype(r):
    dtype = r.choice(ALL)
    return [constant(operand(r, low=0, high=9))], {"dtype": str(dtype)[6:]}, lambda x: x.to(dtype)


def product(x, axes, keepdim):
    for axis in axes:
        x = x.prod(axis, keepdim=True)
    return x if keepdim else x.squeeze(axes)


@case(
    sum=(torch.sum, ALL, 0),
    prod=(product, ALL, 0),
    mean=(torch.mean, FLOATS, 0),
    max=(torch.amax, ALL, 1),
    min=(torch.amin, ALL, 1),
    any=(torch.any, [torch.bool, torch.float32], 0),
    all=(torch.all, [torch.bool, torch.int32], 0),
    logsumexp=(torch.logsumexp, FLOATS, 0),
    norm=(lambda x, axes, keepdim: torch.linalg.vector_norm(x, 2, axes, keepdim), FLOATS, 0),
    var=(torch.var, FLOATS, 3),
    stddev=(torch.std, FLOATS, 3),
)
def reduction(r, how):
    function, types, least = how
    x = operand(r, types, (1, 4), least, -1.2, 1.2)
    axes, keepdims, ddof = r.sample(range(x.dim()), r.randint(1, x.dim())), r.random() < 0.5, r.randint(0, 1)
    extra = {"correction": ddof} if function in (torch.var, torch.std) else {}
    options = {"axes": axes, "keepdims": keepdims, "ddof": ddof}
    return [x], options, lambda x: function(x, axes, keepdim=keepdims, **extra)


@case(
    softmax=(torch.softmax, FLOATS, 0),
    log_softmax=(torch.log_softmax, FLOATS, 0),
    normalize=(lambda x, axis: torch.nn.functional.normalize(x, dim=axis), FLOATS, 0),
    argmax=(torch.argmax, NUMBERS, 1),
    argmin=(torch.argmin, NUMBERS, 1),
    cumsum=(torch.cumsum, ALL, 0),
    flip=(lambda x, axis: x.flip(axis), ALL, 0),
    expand_dims=(torch.unsqueeze, ALL, 0),
    unstack=(torch.unbind, ALL, 1),
)
def along_an_axis(r, how):
    x = operand(r, how[1], (1, 4), how[2])
    axis = axis_of(r, x)
    return [x], {"axis": axis}, lambda x: how[0](x, axis)


@case("squeeze")
def squeeze(r):
    return [operand(r).unsqueeze(-1)], {"axis": -1}, lambda x: x.squeeze(-1)


@case("flatten")
def flatten(r):
    return [operand(r, ranks=(2, 4))], {}, lambda x: x.flatten(1)


@case("reshape")
def reshape(r):
    x = operand(r)
    sizes = r.sample(list(x.shape), x.dim())
    return [x], {"shape": sizes}, lambda x: x.reshape(sizes)


@case("broadcast_to")
def broadcast_to(r):
    sizes = shape(r)
    return [values(shrunk(r, sizes), r.choice(ALL))], {"shape": sizes}, lambda x: x.broadcast_to(sizes)


@case("transpose")
def transpose(r):
    x = operand(r, ranks=(1, 5))
    axes = r.sample(range(x.dim()), x.dim())
    return [x], {"axes": axes}, lambda x: x.permute(axes)


@case("swapaxes")
def swapaxes(r):
    x = operand(r, ranks=(1, 5))
    axis, other = axis_of(r, x), axis_of(r, x)
    return [x], {"axis": axis, "other": other}, lambda x: x.swapaxes(axis, other)


@case(slice=False, assign_slice=True)
def sliced(r, assigns):
    x = operand(r, ranks=(1, 4))
    bounds = [None, None, -20, -3, -1, 0, 1, 2, 20]
    slices = [[r.choice(bounds), r.choice(bounds), r.choice([1, 1, 2, -1, -3])] for _ in x.shape]
    places = torch.arange(x.numel()).reshape(x.shape)
    for axis, each in enumerate(slices):
        places = places.index_select(
            axis, torch.tensor(range(x.shape[axis])[slice(*each)], dtype=torch.int64)
        )
    if not assigns:
        return [x], {"slices": slices}, lambda x: x.flatten()[places]
    operands = [x, values(shrunk(r, places.shape), x.dtype)]
    return operands, {"slices": slices}, lambda x, v: x.flatten().index_put((places,), v).reshape(x.shape)


@case(concatenate=torch.cat, stack=torch.stack)
def joined(r, function):
    sizes = shape(r, (2, 4))
    axis, parts = r.randrange(len(sizes)), []
    for _ in range(r.randint(1, 4)):
        sizes[axis] = size(r) if function is torch.cat else sizes[axis]
        parts.append(values(sizes, r.choice(ALL)))
    return parts, {"axis": axis}, lambda *parts: function(parts, axis)


@case(split=True, split_sizes=False)
def split(r, evenly):
    whole, count = shape(r, (1, 3)), r.randint(1, 3)
    sizes = [size(r)] * count if evenly else [size(r) for _ in range(count)]
    axis = r.randrange(len(whole))
    whole[axis] = sum(sizes)
    return (
        [values(whole, r.choice(ALL))],
        {"axis": axis, "count": count, "sizes": sizes},
        lambda x: x.split(sizes, axis),
    )


@case("tile")
def tile(r):
    counts = [r.randint(0, 3) for _ in range(r.randint(0, 3))]
    return [operand(r, ranks=(0, 3))], {"shape": counts}, lambda x: x.tile(counts)


@case("unfold")
def unfold(r):
    x = values([r.randint(1, 9) for _ in range(r.randint(1, 3))], r.choice([torch.float32, torch.int64]))
    axis = axis_of(r, x)
    options = {"axis": axis, "size": r.randint(1, x.shape[axis]), "step": r.randint(1, 4)}
    return [x], options, lambda x: x.unfold(*options.values())


@case("repeat")
def repeat(r):
    x = operand(r, ranks=(1, 4))
    axis, count = axis_of(r, x), r.randint(0, 3)
    return [x], {"axis": axis, "count": count}, lambda x: x.repeat_interleave(count, axis)


@case("pad")
def pad(r):
    x, mode = operand(r, FLOATS, (4, 4), 3), r.randrange(4)
    widths, value = [r.randint(0, 2) for _ in range(4)], r.choice([0, 1.5]) if mode == 0 else 0
    name = ["constant", "replicate", "reflect", "circular"][mode]
    return (
        [x],
        {"widths": widths, "mode": mode, "value": value},
        lambda x: f.pad(x, widths[2:] + widths[:2], name, value),
    )


@case(**same("tril triu"))
def triangle(r, function):
    k = r.randint(-3, 3)
    return [operand(r, ranks=(2, 4))], {"k": k}, lambda x: function(x, k)


def indices(r, sizes, count):
    return values(sizes, r.choice([torch.int64, torch.int32]), 0, count - 1)


@case("take")
def take(r):
    x = operand(r, ranks=(1, 4), least=1)
    axis = r.randrange(x.dim())
    picks = values(shape(r, (0, 2)), torch.int64, -x.shape[axis], x.shape[axis] - 1)
    return [x, picks], {"axis": axis}, lambda x, i: x[(slice(None),) * axis + (i,)]


def put(x, axis, places, given):
    """PyTorch gives a gradient to the values that are overwritten too."""
    order = torch.arange(given.numel()).reshape(given.shape)
    stays = torch.zeros(x.shape, dtype=order.dtype).scatter(axis, places, order).gather(axis, places) == order
    return x.scatter(axis, places, torch.where(stays, given, given.detach()))


@case(take_along_axis=torch.gather, put_along_axis=put, add_along_axis=torch.scatter_add)
def along_axis(r, function):
    x = operand(r, NUMBERS, (1, 4), 1)
    axis, sizes = axis_of(r, x), list(x.shape)
    sizes[axis] = size(r)
    operands = [x, indices(r, sizes, x.shape[axis])] + [values(sizes, x.dtype)] * (
        function is not torch.gather
    )
    return operands, {"axis": axis}, lambda x, i, *v: function(x, axis, i.long(), *v)


def reduce_along(x, axis, places, given, how, include_self):
    """PyTorch counts an element that it leaves out among those that tie, so that is moved out of reach."""
    if not include_self and how in ("amax", "amin") and x.is_floating_point():
        x = x.scatter(axis, places, -9 if how == "amax" else 9)
    return x.scatter_reduce(axis, places, given, how, include_self=include_self)


def along(vector, axis, sizes):
    return vector.long().reshape([-1 if each == axis else 1 for each in range(len(sizes))]).expand(sizes)


@case(scatter_reduce=False, index_reduce=True)
def reduced_scatter(r, by_slices):
    x, how, include_self = operand(r, NUMBERS, (1, 4), 1), r.randrange(4), r.random() < 0.5
    axis, sizes, name = r.randrange(x.dim()), list(x.shape), ["sum", "mean", "amax", "amin"][how]
    sizes[axis] = size(r)

    def run(x, places, given):
        places = along(places, axis, sizes) if by_slices else places.long()
        return reduce_along(x, axis, places, given, name, include_self)

    operands = [x, indices(r, [sizes[axis]] if by_slices else sizes, x.shape[axis]), values(sizes, x.dtype)]
    return operands, {"axis": axis, "reduction": how, "include_self": include_self}, run


@case(
    segment_sum=("sum", [*FLOATS, torch.int64]),
    segment_mean=("mean", FLOATS),
    segment_max=("amax", NUMBERS),
    segment_min=("amin", NUMBERS),
)
def segments(r, how):
    x, count = operand(r, how[1], (1, 4)), size(r, 1)

    def run(x, places):
        return reduce_along(x.new_zeros(count, *x.shape[1:]), 0, along(places, 0, x.shape), x, how[0], False)

    return [x, indices(r, [len(x)], count)], {"count": count}, run


def corners(count, dtype, low=0, high=6):
    first = values([count, 2], dtype, low, high)
    return torch.cat([first, first + values([count, 2], dtype, 1.5, high)], 1)


@case("box_iou")
def box_iou(r):
    dtype = r.choice([torch.float32, torch.float64, torch.int64])
    return [corners(size(r), dtype), corners(size(r), dtype)], {}, boxes.box_iou


@case(nms=False, nms_mask=True)
def nms(r, marks):
    count, dtype, threshold = (
        7 * size(r),
        r.choice([torch.float32, torch.float64]),
        r.choice([0, 0.25, 0.5, 1]),
    )

    def run(each, scores, classes):
        kept = boxes.nms(each, scores, threshold), boxes.batched_nms(each, scores, classes, threshold)
        return [torch.isin(torch.arange(count), places) for places in kept] if marks else kept

    operands = [
        constant(corners(count, dtype)),
        constant(torch.randperm(count).to(dtype)),
        indices(r, [count], 3),
    ]
    return operands, {"threshold": threshold}, run


@case("roi_align")
def roi_align(r):
    x, count = operand(r, [torch.float32, torch.float64], (4, 4), 1), size(r)
    regions = torch.cat([indices(r, [count, 1], len(x)).to(x.dtype), corners(count, x.dtype, -4, 12)], 1)
    bins, scale = [r.choice([1, 2, 4]) for _ in range(2)], r.choice([1, 0.5, 0.125])
    samples, aligned = r.choice([-1, 1, 2]), r.random() < 0.5
    options = {"size": bins, "scale": scale, "samples": samples, "aligned": aligned}
    return [x, constant(regions)], options, lambda *x: boxes.roi_align(*x, bins, scale, samples, aligned)


@case("ctc_loss")
def ctc_loss(r):
    frames, batch, classes, width = 2 * size(r, 1), size(r, 1), size(r, 2), size(r, 1)
    blank, how, zero_infinity = r.randrange(classes), r.randrange(3), r.random() < 0.5
    x = values([frames, batch, classes], r.choice([torch.float32, torch.float64]))
    targets = (indices(r, [batch, width], classes - 1).long() + blank + 1) % classes
    input_lengths, lengths = indices(r, [batch], frames) + 1, indices(r, [batch], width + 1)
    if not zero_infinity:  # PyTorch's gradient is NaN for a target that is too long
        lengths = lengths.minimum(input_lengths // 2)
    if form := r.choice([None, "concatenated", "single"]):
        targets = targets[torch.arange(width) < lengths[:, None]]
    if form == "single":
        x, targets, input_lengths, lengths = x[:, 0], targets[: lengths[0]], input_lengths[0], lengths[0]

    def run(x, *rest):
        return f.ctc_loss(x.log_softmax(-1), *rest, blank, REDUCTIONS[how], zero_infinity)

    options = {"blank": blank, "reduction": how, "zero_infinity": zero_infinity}
    return [x, targets, input_lengths, lengths], options, run


@case("embedding")
def embedding(r):
    (table,) = floats(r, shape(r, (2, 2), 1))
    return [indices(r, shape(r, (0, 3)), len(table)), table], {}, f.embedding


@case("one_hot")
def one_hot(r):
    count = size(r, 1)
    return [indices(r, shape(r), count)], {"count": count}, lambda i: f.one_hot(i.long(), count)


@case(sort=True, topk=False)
def ordered(r, whole):
    x = operand(r, ranks=(1, 4))
    axis, descending = axis_of(r, x), r.random() < 0.5
    k = x.shape[axis] if whole else r.randint(0, x.shape[axis])

    def first(x):
        return [part.narrow(axis, 0, k) for part in x.sort(stable=True, dim=axis, descending=descending)]

    return [x], {"axis": axis, "descending": descending, "k": k}, first


@case("matmul")
def matmul(r):
    batch, (m, k, n), dtype = shape(r, (0, 2)), shape(r, (3, 3)), r.choice(NUMBERS)
    a = [k] if r.random() < 0.2 else [*shrunk(r, batch), m, k]
    b = [k] if r.random() < 0.2 else [*shrunk(r, batch), k, n]
    return [values(a, dtype), values(b, dtype)], {}, torch.matmul


@case("linear")
def linear(r):
    sizes, outputs = shape(r, (1, 4)), size(r)
    return floats(r, sizes, [outputs, sizes[-1]], [outputs]), {}, f.linear


@case(**{f"conv{kind}{n}d": (kind, n) for kind in ("", "_transpose") for n in (1, 2, 3)})
def convolution(r, how):
    kind, n = how
    options = {name: [r.randint(1, 3) for _ in range(n)] for name in ("stride", "dilation")}
    options |= {"padding": [r.randint(0, 2) for _ in range(n)], "groups": r.choice([1, 1, 2, 8])}
    window, groups = [r.randint(1, 3) for _ in range(n)], options["groups"]
    channels, filters = r.choice([1, 1, 2, 3, 8]), r.choice([1, 1, 2, 3, 8])
    weight = [filters * groups, channels, *window]
    spans = zip(window, options["dilation"], options["padding"], strict=True)
    least = [2 * p + 1 if kind else max(1, d * (k - 1) + 1 - 2 * p) for k, d, p in spans]
    if kind:
        options["output_padding"] = [r.randrange(stride) for stride in options["stride"]]
        weight[:2] = channels * groups, filters
    x = [r.choice([0, 1, 2, 2]), channels * groups, *(each + r.randint(0, 6 // n) for each in least)]
    return floats(r, x, weight), options, lambda x, w: getattr(f, f"conv{kind}{n}d")(x, w, **options)


@case(**{f"{kind}_pool{n}d": (kind, n) for kind in ("max", "avg") for n in (1, 2, 3)})
def pooling(r, how):
    kind, n = how
    window = [r.randint(1, 4) for _ in range(n)]
    stride, padding = [r.randint(1, 3) for _ in window], [r.randint(0, k // 2) for k in window]
    ceil_mode, count_padding = r.random() < 0.5, r.random() < 0.5
    extra = {"count_include_pad": count_padding} if kind == "avg" else {}
    options = {
        "window": window,
        "stride": stride,
        "padding": padding,
        "ceil_mode": ceil_mode,
        "count_padding": count_padding,
    }
    x = floats(r, [r.randint(0, 2), size(r, 1), *(k + r.randint(0, 4) for k in window)])
    return (
        x,
        options,
        lambda x: getattr(f, f"{kind}_pool{n}d")(x, window, stride, padding, ceil_mode=ceil_mode, **extra),
    )


@case("global_avg_pool2d")
def global_pool(r):
    return [operand(r, FLOATS, (4, 4), 1)], {}, lambda x: x.mean((2, 3), keepdim=True)


@case(adaptive_avg_pool="avg", adaptive_max_pool="max")
def adaptive(r, kind):
    x = operand(r, FLOATS, (3, 5), 1)
    sizes = [r.randint(1, 4) for _ in x.shape[2:]]
    return [x], {"shape": sizes}, lambda x: getattr(f, f"adaptive_{kind}_pool{len(sizes)}d")(x, sizes)


@case("resize")
def resize(r):
    x, mode = operand(r, FLOATS, (3, 5), 1), r.randint(0, 1)
    sizes, corners = [r.randint(1, 7) for _ in x.shape[2:]], r.random() < 0.5
    how = (
        {"mode": ["linear", "bilinear", "trilinear"][len(sizes) - 1], "align_corners": corners}
        if mode
        else {}
    )
    return (
        [x],
        {"shape": sizes, "mode": mode, "align_corners": corners},
        lambda x: f.interpolate(x, sizes, **how),
    )


@case("batch_norm")
def batch_norm(r):
    x, training = values([r.randint(5, 9), *shape(r, (1, 3), 1)], r.choice(FLOATS)), r.random() < 0.7
    state = [values([x.shape[1]], torch.promote_types(x.dtype, torch.float32), 0.5, 2) for _ in range(4)]

    def normalize(x, gamma, beta, mean, variance):
        mean, variance = mean.clone(), variance.clone()
        return f.batch_norm(x, mean, variance, gamma, beta, training), mean, variance

    return [x, *state[:2], *map(constant, state[2:])], {"training": training}, normalize


@case("layer_norm")
def layer_norm(r):
    last = shape(r, (1, 2), 1)
    return (
        floats(r, shape(r, (0, 2)) + last, last, last),
        {},
        lambda x, *affine: f.layer_norm(x, last, *affine, 0.01),
    )


@case("rms_norm")
def rms_norm(r):
    last = shape(r, (1, 2), 1)
    return floats(r, shape(r, (0, 2)) + last, last), {}, lambda x, gamma: f.rms_norm(x, last, gamma, 0.01)


@case("swiglu")
def swiglu(r):
    sizes = shape(r)
    return floats(r, sizes, sizes), {}, lambda gate, x: f.silu(gate) * x


@case("rotary")
def rotary(r):
    others, half = shape(r, (0, 3)), size(r, 1)

    def turn(x, positions):
        angles = positions[..., None] * 10000 ** (-torch.arange(half, dtype=torch.float64) / half)
        turned = torch.complex(*x.double().chunk(2, -1)) * torch.polar(torch.ones_like(angles), angles)
        return torch.cat([turned.real, turned.imag], -1).to(x.dtype)

    return [*floats(r, [*others, 2 * half]), values(shrunk(r, others), torch.int64, 0, 9)], {}, turn


@case("linear_cross_entropy")
def linear_cross_entropy(r):
    rows, width, classes = shape(r, (3, 3), 1)
    operands = [*floats(r, [rows, width], [classes, width]), values([rows], torch.int64, 0, classes - 1)]
    return operands, {}, lambda x, weight, labels: f.cross_entropy(f.linear(x, weight), labels)


@case("group_norm")
def group_norm(r):
    groups = r.randint(1, 4)
    channels = groups * size(r, 2)
    operands = floats(r, [size(r), channels, *shape(r, (0, 2), 1)], [channels], [channels])
    return operands, {"groups": groups}, lambda x, *affine: f.group_norm(x, groups, *affine, 0.01)


@case("cross_entropy")
def cross_entropy(r):
    x, smoothing, how = operand(r, FLOATS, (2, 4), 1), r.choice([0, 0.2]), r.randrange(3)
    labels = indices(r, x.shape[:-1], x.shape[-1] + 1) - 1
    labels.view(-1)[0] = 0
    settings = {"ignore_index": -1, "label_smoothing": smoothing, "reduction": REDUCTIONS[how]}
    options = {"smoothing": smoothing, "ignored": -1, "reduction": how}
    return [x, labels], options, lambda x, y: f.cross_entropy(x.movedim(-1, 1), y.long(), **settings)


@case("weighted_cross_entropy")
def weighted_cross_entropy(r):
    x, smoothing, how = operand(r, FLOATS, (2, 4), 1), r.choice([0, 0.2]), r.randrange(3)
    labels = values(x.shape, x.dtype, 0, 1)
    settings = {"label_smoothing": smoothing, "reduction": REDUCTIONS[how]}
    if r.random() < 0.5:
        labels = indices(r, x[:, 0].shape, x.shape[1] + 1).long() - 1
        labels.view(-1)[0] = 0
        settings["ignore_index"] = -1
    weights = [constant(values([x.shape[1]], x.dtype, 0.6, 2))] * r.randrange(2)
    return (
        [x, labels, *weights],
        {"smoothing": smoothing, "reduction": how},
        lambda *x: f.cross_entropy(*x, **settings),
    )


@case("lgamma")
def lgamma(r):
    low, high = r.choice([(0.1, 3), (3, 30), (-3.8, -3.2)])
    return [operand(r, FLOATS, low=low, high=high)], {}, torch.lgamma


@case("masks")
def masks(r):
    return pair(r, [torch.bool]), {}, lambda a, b: (a & b, a | b, a ^ b, ~a, ~b, a & True)


@case("bitwise")
def bitwise(r):
    operands = [x * 37 for x in pair(r, [torch.int32, torch.int64, torch.uint8])]
    return operands, {}, lambda a, b: (a & b, a | b, a ^ b, ~a, a & 6, 9 | b)


@case("one_axis")
def one_axis(r):
    x = operand(r, FLOATS, (1, 4), 1)
    axis = axis_of(r, x)
    return (
        [x],
        {"axis": axis},
        lambda x: (x.sum(axis), x.mean(axis), x.amax(axis), x.amin(axis), x.argmax(), x.argmin()),
    )


@case("roll")
def roll(r):
    x, k = operand(r, ranks=(1, 4)), r.randint(-20, 20)
    axis = axis_of(r, x)
    return [x], {"k": k, "axis": axis}, lambda x: (x.roll(k, axis), x.roll(k), x.roll((k, 1), (0, -1)))


@case("diag")
def diag(r):
    k = r.randint(-4, 4)
    return [operand(r, ranks=(1, 2))], {"k": k}, lambda x: x.diag(k)


@case("searchsorted")
def searchsorted(r):
    x, right = operand(r, NUMBERS), r.random() < 0.5
    line = values([*x.shape[:-1]] * r.randrange(2) + [size(r)], x.dtype).sort().values
    return [line, x], {"right": right}, lambda line, x: torch.searchsorted(line, x, right=right)


@case("unique")
def unique(r):
    def everything(x):
        distinct, inverse, counts = x.unique(return_inverse=True, return_counts=True)
        return distinct, inverse, counts, distinct

    return [constant(operand(r))], {}, everything


@case("einsum")
def einsum(r):
    equation = r.choice(
        [
            "ij,jk",
            "bij,bkj->kib",
            "ii->",
            "iij,k->kj",
            "...i,...i->...",
            "ab,bc,cd->da",
            "i,j",
            "Ba,a",
            "ij,ij->ij",
            "bij,bji->b",
            "...ij->j",
            "i,ij,j",
            "ab,cd->b",
        ]
    )
    sizes, batch = {letter: min(size(r), 5) for letter in "abcdijkB"}, shape(r, (0, 2))
    terms = equation.partition("->")[0].split(",")
    shapes = [
        shrunk(r, batch) * ("." in term) + [sizes[letter] for letter in term.strip(".")] for term in terms
    ]
    return floats(r, *shapes), {"equation": equation}, lambda *x: torch.einsum(equation, *x)


@case("grid_sample")
def grid_sample(r):
    axes, padding, aligns = r.choice([2, 3]), r.randrange(3), r.random() < 0.5
    mode, batch, dtype = r.randrange(5 - axes), r.randint(1, 2), r.choice([torch.float32, torch.float64])
    x = values([batch, *(r.randint(1, 5) for _ in range(axes + 1))], dtype)
    grid = values([batch, *(r.randint(1, 3) for _ in range(axes)), axes], dtype)
    names = ["bilinear", "nearest", "bicubic"][mode], ["zeros", "border", "reflection"][padding]
    options = {"mode": mode, "padding": padding, "align_corners": aligns}
    return [x, grid], options, lambda x, grid: f.grid_sample(x, grid, *names, aligns)


def binary_cross_entropy(x, y, reduction):
    """Where a certain prediction is right, PyTorch's epsilon makes the slope 0, and not its limit."""
    miss = torch.where((x == y) & ((y == 0) | (y == 1)), (1 - 2 * y.detach()) * (x - y.detach()), 0)
    terms = f.binary_cross_entropy(x, y, reduction="none") - torch.log1p(-miss)
    return terms if reduction == "none" else getattr(terms, reduction)()


@case(
    binary_cross_entropy=binary_cross_entropy,
    binary_cross_entropy_with_logits=f.binary_cross_entropy_with_logits,
    l1_loss=f.l1_loss,
    mse_loss=f.mse_loss,
    huber_loss=f.huber_loss,
)
def pairwise_loss(r, function):
    sizes, dtype, how = shape(r), r.choice(FLOATS), r.randrange(3)
    extra = {"delta": r.choice([0.3, 1.0])} if function is f.huber_loss else {}
    operands = [values(sizes, dtype, 0.05, 0.95) for _ in range(2)]
    return (
        operands,
        {"reduction": how} | extra,
        lambda x, y: function(x, y, reduction=REDUCTIONS[how], **extra),
    )


@case("in_top_k")
def in_top_k(r):
    x, k = constant(operand(r, FLOATS, (1, 3), 1)), r.randint(1, 3)

    def hits(x, y):
        return (x.argsort(stable=True, descending=True)[..., :k] == y[..., None]).any(-1).float()

    return [x, indices(r, x.shape[:-1], x.shape[-1])], {"k": k}, hits


@case("attention")
def attention(r):
    batch, (queries, keys, width), mode = shape(r, (0, 2), 1), shape(r, (3, 3), 1), r.randrange(4)
    operands = floats(r, [*batch, queries, width], [*batch, keys, width], [*batch, keys, size(r, 1)])
    if mode >= 2:
        operands.append(
            values([r.choice([1, queries]), keys], [torch.bool, operands[0].dtype][mode - 2], 0, 1)
        )
    alignment = r.randrange(2)
    from_last = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries)
    causal = [{"is_causal": True}, {"attn_mask": from_last}][alignment] if mode == 1 else {}

    def attend(*x):
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            return f.scaled_dot_product_attention(*x, **causal)

    return operands, {"causal": mode == 1, "alignment": alignment}, attend


@case(lstm=torch.nn.LSTM, gru=torch.nn.GRU)
def recurrent(r, kind):
    (steps, count, inputs), units, reverse = shape(r, (3, 3), 1), size(r, 1), r.random() < 0.5
    gates, states = (4 * units, 2) if kind is torch.nn.LSTM else (3 * units, 1)
    x, *rest = floats(
        r,
        [steps, count, inputs],
        [gates, inputs],
        [gates, units],
        [gates],
        [gates],
        *[[count, units]] * states,
    )
    rest[1] /= units**0.5

    def run(x, lengths, *rest):
        """Both directions get the same weights, and one is kept."""
        layer = kind(inputs, units, bidirectional=True, dtype=x.dtype)
        weights = dict(zip(dict(layer.named_parameters()), [w.clone() for w in rest[:4] * 2], strict=True))
        initial = tuple(torch.stack([each, each]) for each in rest[4:])
        packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
        y, last = torch.func.functional_call(layer, weights, (packed, initial if states == 2 else initial[0]))
        y = torch.nn.utils.rnn.pad_packed_sequence(y, total_length=steps)[0]
        return y.chunk(2, -1)[reverse], *(each[int(reverse)] for each in (last if states == 2 else [last]))

    return [x, values([count], torch.int64, 1, steps), *rest], {"reverse": reverse}, run
