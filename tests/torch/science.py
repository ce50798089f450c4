#!/usr/bin/env python3
"""science.py PROGRAM [CALLS [SEED]]: compares linear algebra and Fourier transforms with PyTorch's.

See operators.py. The matrices have singular values that lie well apart, so that both sides are accurate.
"""

import sys

from operators import main

# isort: split
import torch  # importing `operators` has found a Python that has it
from operator_cases import shape, shrunk, values
from torch import linalg

CASES = {}
TYPES = [torch.float32, torch.float64]
NORMS = ["backward", "ortho", "forward"]


def case(**table):
    def register(draw):
        CASES.update({name: lambda r, value=value: draw(r, value) for name, value in table.items()})

    return register


def batch(r):
    return [r.choice([0, 1, 1, 2, 2, 3]) for _ in range(r.randint(0, 2))]


def orthonormal(sizes, rows, columns):
    return linalg.qr(torch.randn(*sizes, rows, columns, dtype=torch.float64)).Q


def matrices(r, sizes, rows, columns, symmetric=False):
    least = min(rows, columns)
    left = orthonormal(sizes, rows, least)
    right = left if symmetric else orthonormal(sizes, columns, least)
    return (left * torch.linspace(1, 4, least) @ right.mT).to(r.choice(TYPES))


def flags(r, *names):
    return {name: r.random() < 0.5 for name in names}


@case(inv=linalg.inv, det=linalg.det, slogdet=linalg.slogdet)
def of_squares(r, function):
    n = r.randint(1, 6)
    return [matrices(r, batch(r), n, n)], {}, function


def eigh(a, upper):
    w, v = linalg.eigh(a, "U" if upper else "L")
    return w, v.square()


@case(
    cholesky=linalg.cholesky,
    cholesky_ex=linalg.cholesky,
    eigh=eigh,
    eigvalsh=lambda a, upper: eigh(a, upper)[0],
)
def of_symmetric(r, function):
    n, options = r.randint(1, 6), flags(r, "upper")
    return [matrices(r, batch(r), n, n, symmetric=True)], options, lambda a: function(a, **options)


def svd(a):
    u, s, vh = linalg.svd(a, full_matrices=False)
    return s, u.square(), vh.square()


@case(svd=svd, svdvals=linalg.svdvals, pinv=linalg.pinv)
def of_rectangles(r, function):
    return [matrices(r, batch(r), r.randint(1, 6), r.randint(1, 6))], {}, function


@case(qr=linalg.qr)
def with_independent_columns(r, function):
    sizes, rows, columns = batch(r), r.randint(1, 6), r.randint(1, 6)
    first = matrices(r, sizes, rows, min(rows, columns))
    return [torch.cat([first, values([*sizes, rows, max(0, columns - rows)], first.dtype)], -1)], {}, function


def solve(a, b):
    """PyTorch would read some right-hand sides as batches of vectors."""
    return linalg.inv(a) @ b


def cholesky_solve(a, b, upper):
    """PyTorch's gives a gradient to the triangle that it does not read."""
    return torch.cholesky_solve(b, a.triu() if upper else a.tril(), upper)


@case(
    solve=(solve, []),
    cholesky_solve=(cholesky_solve, ["upper"]),
    solve_triangular=(linalg.solve_triangular, ["upper", "left", "unitriangular"]),
)
def systems(r, named):
    sizes, n, options = batch(r), r.randint(1, 6), flags(r, *named[1])
    a = matrices(r, shrunk(r, sizes), n, n, symmetric=True) + values([n, n], torch.float32, -0.1, 0.1)
    b = values([*shrunk(r, sizes), n, r.randint(1, 4)], a.dtype)
    return [a, b if options.get("left", True) else b.mT], options, lambda a, b: named[0](a, b, **options)


@case(lstsq=linalg.pinv)
def least_squares(r, pinv):
    a = matrices(r, batch(r), r.randint(1, 6), r.randint(1, 6))
    return [a, values([*a.shape[:-1], r.randint(1, 3)], a.dtype)], {}, lambda a, b: pinv(a) @ b


@case(linalg_norm=linalg.norm)
def norms(r, function):
    x = values(shape(r, (2, 4), 1), r.choice(TYPES))
    axes, keepdims = r.sample(range(-x.dim(), 0), r.randint(1, 2)), r.random() < 0.5
    order = r.choice(["1", "-1", "2", "-2", "inf", "-inf"] + ["3", "0.5", "-1.5"] * (len(axes) == 1))
    options = {"ord": order, "axes": axes, "keepdims": keepdims}
    return [x], options, lambda x: function(x, float(order), axes, keepdims)


def transform(r, name, count):
    """Returns a signal, the lengths, the axes, the norm's number, and PyTorch's transform of pairs."""
    sizes = [r.choice([2, 3, 4, 5, 8]) for _ in range(r.randint(count, 3))]
    sizes[r.randrange(len(sizes))] = r.choice([2, 6, 7, 16, 30, 41, 49, 86])
    axes = [axis - r.choice([0, len(sizes)]) for axis in r.sample(range(len(sizes)), count)]
    lengths = [r.choice([1, 2, 5, 8, 37]) for _ in axes] if r.random() < 0.4 else []
    norm, is_real = r.randrange(3), name.startswith("r")

    def function(x):
        signal = x if is_real else torch.view_as_complex(x.contiguous())
        y = getattr(torch.fft, name.rstrip("2n") + "n")(signal, lengths or None, axes, NORMS[norm])
        return torch.view_as_real(y.resolve_conj()) if y.is_complex() else y

    return values(sizes + [2] * (not is_real), r.choice(TYPES)), lengths, axes, norm, function


@case(**{name: name for name in ["fft", "ifft", "rfft", "irfft"]})
def along_one_axis(r, name):
    x, lengths, axes, norm, function = transform(r, name, 1)
    return [x], {"n": lengths[0] if lengths else None, "axis": axes[0], "norm": norm}, function


@case(**{name + end: name + end for name in ["fft", "ifft", "rfft", "irfft"] for end in "2n"})
def along_several_axes(r, name):
    x, lengths, axes, norm, function = transform(r, name, 2 if name.endswith("2") else r.randint(1, 3))
    return [x], {"s": lengths, "axes": axes, "norm": norm}, function


@case(stft=False, istft=True)
def short_time(r, is_inverse):
    n, dtype, signals = r.choice([4, 7, 8, 12]), r.choice(TYPES), [r.randint(1, 3)] * r.randint(0, 1)
    options = flags(r, "center", "normalized") | {"n_fft": n, "hop_length": r.choice([None, 1, 2])}
    # Without padding, a short window would leave the first samples uncovered.
    width = n - r.randint(0, 1) * (options["center"] or not is_inverse)
    length = r.choice([None, 3, 5]) if is_inverse else None

    def function(x, window):
        given = options | {"window": window, "win_length": width}
        if is_inverse:
            return torch.istft(torch.view_as_complex(x.contiguous()), length=length, **given)
        return torch.view_as_real(torch.stft(x, return_complex=True, **given))

    sizes = [n // 2 + 1, r.randint(6, 9), 2] if is_inverse else [r.randint(n, 40)]
    operands = [values(signals + sizes, dtype), values([width], dtype, 0.5, 1)]
    return operands, options | {"length": length}, function


@case(hann_window=torch.hann_window)
def windowed(r, window):
    return [values([r.randint(1, 9)], r.choice(TYPES))], {}, lambda x: x * window(len(x), dtype=x.dtype)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:], cases=CASES, has_seams=False))
