#!/usr/bin/env python3
"""operators.py PROGRAM [CALLS [SEED]]: compares PROGRAM's operators with PyTorch's, on random calls.

Types and shapes must be those of PyTorch's result. Values and gradients must be near those that it gets in
float64 from the same operands. Further calls have whole operands, which lie at zeros, ties and the seams of
formulas. There two orders of derivative are compared, wherever PyTorch's are finite.
"""

import json
import random
import subprocess
import sys
import warnings

from interpreter import SKIPPED, require_torch

require_torch()
import torch  # noqa: E402
from operator_cases import CASES, EAGER_ONLY, FIRST_ORDER, NO_SEAMS  # noqa: E402

# PyTorch has some constants, such as the 1/6 in hard_sigmoid's gradient, only in float32.
TOLERANCES = {torch.float64: 1e-7, torch.float32: 3e-5, torch.float16: 1e-2, torch.bfloat16: 8e-2}


def is_variable(x):
    return x.is_floating_point() and not hasattr(x, "is_constant")


def name_of(dtype):
    return str(dtype).removeprefix("torch.")


def results_of(function, operands):
    results = function(*operands)
    return [results] if isinstance(results, torch.Tensor) else list(results)


def at_seams(x):
    """Rounding errors would decide ties in 16 bits."""
    if not x.is_floating_point():
        return x
    whole = (x.round() + 0).to(torch.promote_types(x.dtype, torch.float32))
    whole.__dict__.update(x.__dict__)
    return whole


def expected(function, operands, order):
    """Pairs of a type and values: the results, then the gradients of each order."""
    wide = [
        x.detach().double().requires_grad_(is_variable(x)) if x.is_floating_point() else x for x in operands
    ]
    results = results_of(function, wide)
    try:
        types = [y.dtype for y in results_of(function, operands)]
    except NotImplementedError:  # some of its kernels lack the 16-bit types
        types = [operands[0].dtype] * len(results)
    variables = [x for x in wide if x.requires_grad]
    if not variables:
        return list(zip(types, results, strict=True))
    last = results
    for remaining in range(order, 0, -1):
        total = (variables[0] * 0).sum()
        for y in filter(torch.is_floating_point, last):
            total = total + (y * torch.arange(y.numel(), dtype=torch.float64).cos().reshape(y.shape)).sum()
        last = torch.autograd.grad(total, variables, materialize_grads=True, create_graph=remaining > 1)
        types += [x.dtype for x in operands if is_variable(x)]
        results = [*results, *last]
    return list(zip(types, results, strict=True))


def difference(answer, wanted, tolerance, only_finite):
    if isinstance(answer, str) or len(answer) != len(wanted):
        return f"got {answer}"[:300]
    for index, (got, (dtype, value)) in enumerate(zip(answer, wanted, strict=True)):
        if (got["dtype"], got["shape"]) != (name_of(dtype), list(value.shape)):
            return f"array {index} is {got['dtype']} {got['shape']}, not {name_of(dtype)} {list(value.shape)}"
        ours = torch.tensor([float("nan") if v is None else v for v in got["values"]], dtype=torch.float64)
        theirs = value.detach().double().flatten()
        finite = theirs.to(dtype).isfinite()
        allowed = max(tolerance, TOLERANCES[dtype]) if dtype.is_floating_point else 0
        scale = max([1, *theirs[finite].abs().tolist()])
        if (
            not torch.equal(ours.isfinite() & finite if only_finite else ours.isfinite(), finite)
            or ((ours - theirs)[finite].abs() > allowed * scale).any()
        ):
            return f"array {index} is off by {(ours - theirs).abs().max():.2g} in {scale:.2g}"
    return None


def describe(x, r):
    layouts = [0, 1] + [code for code, block in ((2, 8), (3, 16)) if x.dim() == 4 and x.shape[1] % block == 0]
    return {
        "dtype": name_of(x.dtype),
        "shape": x.shape,
        "variable": is_variable(x),
        "layout": r.choice(layouts),
    }


def main(program, calls=50, seed=0, cases=CASES, has_seams=True):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    failures = 0
    with subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as sluice:
        for name, draw in cases.items():
            r = random.Random(f"{name} {seed}")
            torch.manual_seed(r.getrandbits(32))
            for index in range(int(calls)):
                operands, options, function = draw(r)
                seams = has_seams and index % 4 == 3 and name not in NO_SEAMS
                operands = [at_seams(x) for x in operands] if seams else operands
                order = 2 if (seams or not has_seams) and name not in FIRST_ORDER else 1
                kinds = [describe(x, r) for x in operands]
                inputs = [
                    kind | {"values": x.double().flatten().tolist()}
                    for kind, x in zip(kinds, operands, strict=True)
                ]
                call = {
                    "name": name,
                    "options": options,
                    "order": order,
                    "compiled": r.random() < 0.5 and name not in EAGER_ONLY,
                }
                print(json.dumps(call | {"inputs": inputs}), file=sluice.stdin, flush=True)
                tolerance = max(TOLERANCES.get(x.dtype, 0) for x in operands)
                answer = json.loads(sluice.stdout.readline())
                if isinstance(answer, str) and "is not beside the library" in answer:
                    print(f"skipped: {answer}")
                    return SKIPPED
                if problem := difference(answer, expected(function, operands, order), tolerance, seams):
                    failures += 1
                    print(f"{call} of {json.dumps(kinds)}: {problem}")
    print(f"{len(cases) * int(calls)} calls of {len(cases)} operators, of which {failures} differ")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
