"""The parts of bench.py for sequence models, single operators, fusion, sparse tables, branches and shapes."""

import json
import os
import statistics
import sys
import urllib.request
from pathlib import Path

from measuring import TUNED_MALLOC, best, from_json, json_figures, lone_row, row, run, take_turns

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
MINILM = "https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main/onnx/model.onnx"
ONLY_AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
# A token takes six operations for each weight of a matmul. Causal attention counts half of its scores.
FLOPS_OF_TOKEN = {
    "lstm": 6 * (2 * 8 * 512 * 512 + 512 * 10000),
    "transformer": 6 * (4 * (12 * 256 + 128) + 256) * 256,
}


def program(args, name, *words):
    return [args.build / "tests/bench" / name, *words]


def language_step(args, name, dtype, limits):
    peer = [args.python, HERE / "torch_models.py", name, f"--dtype={dtype}"]
    return take_turns(
        {
            "PyTorch": from_json("samples_per_sec", peer, TUNED_MALLOC | limits),
            "PyTorch compiled": from_json("samples_per_sec", [*peer, "--compile"], TUNED_MALLOC | limits),
            "Sluice": from_json("samples_per_sec", program(args, "sequences", name, dtype), limits),
        },
        args.rounds,
    )


def peak_flops(args, kind):
    return json_figures(run(program(args, "peak", kind))[0])["flops"]


def language_model(args, name, title):
    has_avx512 = peak_flops(args, "avx512") > 0
    variants = [(title, "float32", {}, "avx512" if has_avx512 else "avx2")]
    if has_avx512:
        variants.append(("The same with AVX2 alone", "float32", ONLY_AVX2, "avx2"))
    # Without bfloat16 instructions, PyTorch takes minutes for what Sluice does in seconds.
    in_bfloat16 = name == "transformer" and peak_flops(args, "bfloat16") > 0
    if in_bfloat16:
        variants.append(("The same in bfloat16", "bfloat16", {}, "bfloat16"))
    ours = []
    for work, dtype, limits, kind in variants:
        before = peak_flops(args, kind)
        results = language_step(args, name, dtype, limits)
        peak = max(before, peak_flops(args, kind))  # a shared machine's speed drifts
        ours.append(results["Sluice"])
        share = f" ({ours[-1].figure * FLOPS_OF_TOKEN[name] / peak:.0%} of peak)" if peak else ""
        yield row(work + share, ours[-1].figure, best(results, "PyTorch").figure, "tokens/s", "PyTorch")
    if in_bfloat16:
        yield row("Its peak resident memory then", ours[-1].peak_mib, ours[0].peak_mib, "MiB", "in float32")


def lstm(args):
    return language_model(args, "lstm", "LSTM, 2 layers of 512")


def transformer(args):
    return language_model(args, "transformer", "Transformer, 4 layers of 256")


def operators(args):
    output, _ = run([args.python, HERE / "sweep.py", *program(args, "sweep")], TUNED_MALLOC)
    calls = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    for call in calls:
        print(
            f"  {call['call']}: {1e6 * call['sluice']:.1f} µs, {call['torch'] / call['sluice']:.2f}",
            file=sys.stderr,
        )
    for size in "small", "large":
        chosen = [call for call in calls if call["call"].endswith(size)]
        ours, theirs = (
            statistics.geometric_mean(1 / call[who] for call in chosen) for who in ("sluice", "torch")
        )
        yield row(f"{len(chosen)} {size} operator calls, geometric mean", ours, theirs, "calls/s", "PyTorch")
    slow = sum(call["torch"] < 0.8 * call["sluice"] for call in calls)
    yield lone_row("Calls below 0.8 of PyTorch's speed", f"{slow} of {len(calls)}")
    worst = min(calls, key=lambda call: call["torch"] / call["sluice"])
    yield row(
        f"The slowest call: {worst['call']}", 1 / worst["sluice"], 1 / worst["torch"], "calls/s", "PyTorch"
    )


def fusion(args):
    for name, title in ("rms_norm", "RMSNorm"), ("gelu", "tanh-GELU"), ("dice", "Dice loss"):
        contestants = {
            "Sluice": from_json("seconds", program(args, "fusion", name)),
            "torch.compile": from_json(
                "seconds", [args.python, HERE / "torch_fusion.py", name], TUNED_MALLOC
            ),
        }
        ours, theirs = (1 / result.figure for result in take_turns(contestants, args.rounds).values())
        yield row(f"Hand-written {title} and its gradient", ours, theirs, "calls/s", "`torch.compile`")


def sparse(args):
    for name, title, peer in ("sgd", "SGD", "PyTorch"), ("adam", "Adam", "PyTorch's `SparseAdam`"):
        contestants = {
            mode: from_json("seconds", program(args, "sparse", name, mode)) for mode in ("eager", "compiled")
        }
        contestants[peer] = from_json("seconds", [args.python, HERE / "torch_sparse.py", name], TUNED_MALLOC)
        eager, compiled, theirs = (
            1 / result.figure for result in take_turns(contestants, args.rounds).values()
        )
        work = f"Sparse {title} on 8,192 rows of a table of two million, eager"
        yield row(work, eager, theirs, "steps/s", peer)
        yield row("The same, compiled", compiled, theirs, "steps/s", peer)


def branches(args):
    def rates(workers, rounds, *words):
        contestants = {
            f"{count} worker(s)": from_json("seconds", program(args, "branches", count, *words))
            for count in (workers, 1)
        }
        return [1 / result.figure for result in take_turns(contestants, rounds).values()]

    for mode in "compiled", "eager":
        worst = min(
            (rates(4, 1, mode, "sleeping", depth) for depth in (1, 2, 8, 32)),
            key=lambda pair: pair[0] / pair[1],
        )
        yield row(
            f"Four sleeping chains on four workers, {mode}, the worst depth", *worst, "steps/s", "one worker"
        )
    for rows, width in (128, 64), (32, 32):
        for mode, title in ("once", "`trace_once`"), ("compiled", "compiled"), ("eager", "eager"):
            pair = rates(2, 3 * args.rounds, mode, "dense", rows, width)
            yield row(
                f"Four branches of {rows}x{width} on two workers, {title}", *pair, "steps/s", "one worker"
            )


def shapes(args):
    model = ROOT / ".cache/minilm.onnx"
    if not model.exists():
        Path(urllib.request.urlretrieve(MINILM, model.with_suffix(".part"))[0]).rename(model)
    peer = [ROOT / ".cache/onnx/bin/python", HERE / "peer_shapes.py", "lengths", model]
    contestants = {
        f"ONNX Runtime, threads {n}": from_json("seconds", [*peer, n])
        for n in (0, len(os.sched_getaffinity(0)))
    }
    contestants["Sluice"] = from_json("seconds", program(args, "shapes", "lengths", model))
    results = take_turns(contestants, args.rounds)
    ours, first = results["Sluice"].figure, json_figures(results["Sluice"].output)["first"]
    theirs = best(results, "ONNX Runtime", min).figure
    yield row("MiniLM, sixty lengths in turn", 60 / ours, 60 / theirs, "calls/s", "ONNX Runtime")
    yield row("Its first call with each length", first / 0.06, ours / 0.06, "ms", "a later call")

    contestants = {
        mode: from_json("seconds", program(args, "shapes", "graphs", mode))
        for mode in ("compiled", "eager", "fixed")
    }
    contestants["PyTorch"] = from_json(
        "seconds", [args.python, HERE / "peer_shapes.py", "graphs"], TUNED_MALLOC
    )
    compiled, eager, fixed, torch = (
        result.figure for result in take_turns(contestants, args.rounds).values()
    )
    yield row(
        "Graph network, a new size at every step, compiled", 1 / compiled, 1 / torch, "steps/s", "PyTorch"
    )
    yield row("The same, eager", 1 / eager, 1 / torch, "steps/s", "PyTorch")
    yield row("Its compiled step", 1e3 * compiled, 1e3 * fixed, "ms", "at one size")
