"""The part of bench.py that runs the ONNX files of tests/onnx/hub_models.py."""

import os
import re
import statistics
from pathlib import Path

from measuring import from_json, header, run, take_turns

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def onnx(args):
    folder = ROOT / ".cache/hub-onnx"
    run([ROOT / ".cache/torchvision/bin/python", ROOT / "tests/onnx/hub_models.py", folder])
    peer = [ROOT / ".cache/onnx/bin/python", HERE / "onnxruntime_inference.py"]
    ratios = []
    yield header("Model", "Calls/s", "Ratio", "MiB", "Memory ratio")
    for model in sorted(each for each in folder.glob("*.onnx") if re.search(args.only, each.stem)):
        inputs = f"{model}.0.npz"
        ours = [args.build / "tests/bench/model_file", model, inputs]
        theirs = [*peer, model, f"--inputs={inputs}", f"--threads={len(os.sched_getaffinity(0))}"]
        contestants = {"Sluice": ours, "ONNX Runtime": theirs}
        timed = {name: from_json("samples_per_sec", command) for name, command in contestants.items()}
        sluice, runtime = take_turns(timed, args.rounds).values()
        ratios.append(sluice.figure / runtime.figure)
        memory = f"{sluice.peak_mib:.0f} | {sluice.peak_mib / runtime.peak_mib:.2f}"
        yield f"| {model.stem} | {sluice.figure:.1f} | {ratios[-1]:.2f} | {memory} |"
    yield f"| Geometric mean | | {statistics.geometric_mean(ratios):.2f} | | |"
