#!/usr/bin/env python3
"""optimizers.py PROGRAM: repeats in PyTorch, in float64, the training runs that PROGRAM prints.

After 20 steps of each schedule and optimiser, the weights must agree within 2e-5. Muon is not here: it is
checked against its formula on singular values.
"""

import json
import subprocess
import sys

from interpreter import require_torch

RATE = 0.01
TOLERANCES = {"float32": 2e-5, "float64": 1e-10}
# A search amplifies rounding errors from one iteration to the next.
SEARCH_TOLERANCE = 1e-7


def make_schedule(name, optimizer, steps):
    from torch.optim import lr_scheduler as schedules

    if name == "constant":
        return schedules.MultiStepLR(optimizer, [])
    if name == "step":
        return schedules.MultiStepLR(optimizer, [5, 12], 0.5)
    if name == "cosine":
        return schedules.CosineAnnealingLR(optimizer, steps, 0.001)
    if name == "warm_up":
        parts = [
            schedules.LinearLR(optimizer, 1 / 5, total_iters=4),
            schedules.CosineAnnealingLR(optimizer, 15),
        ]
        return schedules.SequentialLR(optimizer, parts, [5])
    shape = {"one_cycle": "cos", "linear_cycle": "linear"}[name]
    return schedules.OneCycleLR(optimizer, RATE, steps, anneal_strategy=shape, cycle_momentum=False)


def tensor(values, *shape):
    import torch

    return torch.tensor(values, dtype=torch.float64).reshape(shape)


def sparse_error(run):
    import torch

    table = tensor(run["first"], 30, 4).requires_grad_()
    optimizer = getattr(torch.optim, run["optimizer"])(
        [table], lr=1000 if run["optimizer"] == "SGD" else RATE
    )
    for ids in torch.tensor(run["ids"]).reshape(-1, 8):
        optimizer.zero_grad()
        (1e-4 * (torch.nn.functional.embedding(ids, table, sparse=True) - 3).square().mean()).backward()
        optimizer.step()
    return (table - tensor(run["last"], 30, 4)).abs().max().item()


def search_error(run):
    import torch

    x = torch.linspace(-1.5, 2, 6, dtype=torch.float64).requires_grad_()
    search = "strong_wolfe" if run["line_search"] else None
    optimizer = torch.optim.LBFGS([x], run["rate"], 8, 1000, history_size=5, line_search_fn=search)
    losses = []

    def rosenbrock():
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    def closure():
        optimizer.zero_grad()
        loss = rosenbrock()
        loss.backward()
        losses.append(loss.item())
        return loss

    for _ in range(3):
        optimizer.step(closure)
        if search is None:  # Sluice also checks the point where it stops
            losses.append(rosenbrock().item())
    if len(losses) != len(run["losses"]):
        return float("inf")
    errors = tensor(run["losses"], -1) / tensor(losses, -1) - 1, x - tensor(run["last"], -1)
    return torch.cat(errors).abs().max().item()


def dense_error(run):
    import torch

    x, y = tensor(run["x"], 16, 5), tensor(run["y"], 16, 3)
    w, b = tensor(run["w"][0], 5, 3).requires_grad_(), tensor(run["b"][0], 3).requires_grad_()
    groups = [{"params": [w]}, {"params": [b], "weight_decay": 0.05}]
    optimizer = getattr(torch.optim, run["optimizer"])(groups, lr=RATE, **run["arguments"])
    schedule = make_schedule(run["schedule"], optimizer, len(run["rates"]))
    model = torch.nn.ParameterList([torch.nn.Parameter(w.detach())])  # it shares the values of w
    average = torch.optim.swa_utils.AveragedModel(
        model, multi_avg_fn=torch.optim.swa_utils.get_ema_multi_avg_fn(0.8)
    )
    errors = []
    for step, rate in enumerate(run["rates"], start=1):
        first, second = optimizer.param_groups
        second["lr"] = 2 * first["lr"]
        errors.append(abs(rate / first["lr"] - 1))
        optimizer.zero_grad()
        ((x @ w).tanh() + b - y).square().mean().backward()
        norm = torch.cat([w.grad.flatten(), b.grad]).norm().item()
        errors.append(abs(run["norms"][step - 1] / norm - 1))
        if 0 < run["clip_norm"] < norm:  # clip_grad_norm_ would add 1e-6 to the norm
            w.grad *= run["clip_norm"] / norm
            b.grad *= run["clip_norm"] / norm
        optimizer.step()
        average.update_parameters(model)
        schedule.step()
        for name, value in (("w", w), ("b", b)):
            errors.append((value.flatten() - tensor(run[name][step], -1)).abs().max().item())
    errors.append((average.module[0].flatten() - tensor(run["average"], -1)).abs().max().item())
    return tensor(errors, -1).max().item()  # unlike Python's, it keeps a NaN


def main(program):
    require_torch()
    output = subprocess.run([program], check=True, stdout=subprocess.PIPE, text=True).stdout
    passed = []
    for run in map(json.loads, output.splitlines()):
        error = {"dense": dense_error, "sparse": sparse_error, "search": search_error}[run["kind"]](run)
        passed.append(error < (SEARCH_TOLERANCE if run["kind"] == "search" else TOLERANCES[run["dtype"]]))
        keys = "kind", "optimizer", "dtype", "arguments", "schedule", "compiled", "clip_norm", "rate"
        settings = [run[key] for key in keys if key in run]
        print("ok  " if passed[-1] else "FAIL", f"{error:.1e}", *settings)
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
