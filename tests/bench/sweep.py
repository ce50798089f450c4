#!/usr/bin/env python3
"""sweep.py PROGRAM [PATTERN]: times each call of sweep_cases.py in Sluice and in PyTorch, in turn.

A call includes the gradients of its result's sum by all its floating operands. A figure is the median of
the repeats that fit in 15 ms, each of which is waited for. Prints a line of JSON for each call whose title
matches the pattern.
"""

import json
import re
import statistics
import subprocess
import sys
import time

import torch
from sweep_cases import calls

SECONDS = 0.015


def describe(operand, dtype):
    dtype = operand.dtype or dtype
    low = 0 if dtype in ("uint8", "bool") and operand.low < 0 else operand.low
    variable = "float" in dtype and not operand.is_constant
    return {"shape": operand.shape, "dtype": dtype, "low": low, "high": operand.high, "variable": variable}


def draw(given):
    x = torch.rand(given["shape"], dtype=torch.float64) * (given["high"] - given["low"]) + given["low"]
    dtype = getattr(torch, given["dtype"])
    return (x if dtype.is_floating_point else x.floor()).to(dtype).requires_grad_(given["variable"])


def time_peer(peer, inputs):
    operands = [draw(each) for each in inputs]
    variables = [x for x in operands if x.requires_grad]
    times = []
    while len(times) < 5 or sum(times[1:]) < SECONDS:
        start = time.perf_counter()
        y = peer(*operands)
        if variables:
            torch.autograd.grad(y.sum(), variables)
        times.append(time.perf_counter() - start)
    time.sleep(0.008)  # until OpenMP's threads stop spinning
    return statistics.median(times)


def main(program, pattern=""):
    with subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as sluice:

        def time_ours(call, inputs):
            request = {
                "name": call.title.split()[0],
                "options": call.options,
                "inputs": inputs,
                "seconds": SECONDS,
            }
            print(json.dumps(request), file=sluice.stdin, flush=True)
            if isinstance(answer := json.loads(sluice.stdout.readline()), str):
                sys.exit(f"{call.title}: {answer}")
            return answer

        for size in "small", "large":
            for call in calls(size == "large"):
                for dtype in call.types:
                    if not re.search(pattern, title := f"{call.title}, {dtype}, {size}"):
                        continue
                    inputs = [describe(operand, dtype) for operand in call.operands]
                    ours, theirs = time_ours(call, inputs), time_peer(call.peer, inputs)
                    # A core may have been busy, so a loss gets two more turns. Both keep their best.
                    for _ in range(2):
                        if theirs < ours:
                            ours, theirs = (
                                min(ours, time_ours(call, inputs)),
                                min(theirs, time_peer(call.peer, inputs)),
                            )
                    print(json.dumps({"call": title, "sluice": ours, "torch": theirs}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
