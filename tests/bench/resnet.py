#!/usr/bin/env python3
"""Times ResNet training in Sluice and in PyTorch, in turn, and prints the ratios of the medians."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
# Without these, PyTorch hands its buffers back to the system at every step and is much slower.
TUNED_MALLOC = {
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
    "MALLOC_MMAP_THRESHOLD_": "1000000000",
    "MALLOC_TOP_PAD_": "268435456",
}


@dataclass
class Result:
    samples_per_second: float
    peak_mib: float


def run(command: list[str], environment: dict[str, str]) -> tuple[str, float]:
    """Returns all that the command printed, and its peak resident memory in MiB."""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=os.environ | environment
    ) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command[0]} failed:\n{output}")
    return output, usage.ru_maxrss / 1024


def time_sluice(args: argparse.Namespace, *flags: str) -> Result:
    # A log line waits for its step, so a line covers several steps, as in real training.
    steps = f"--disp-batches={args.steps // 2}", f"--max-steps={args.steps // 2 * 3 + 1}"
    gpu = ["--gpus=0"] if args.gpu else []
    output, peak = run([str(args.program), f"--num-layers={args.num_layers}", *steps, *gpu, *flags], {})
    speeds = [float(speed) for speed in re.findall(r"Speed: ([\d.]+)", output)]
    return Result(statistics.median(speeds[1:]), peak)


def time_pytorch(args: argparse.Namespace, *flags: str) -> Result:
    sizes = f"--num-layers={args.num_layers}", f"--steps={args.steps}"
    output, peak = run([args.python, str(HERE / "torch_resnet.py"), *sizes, *flags], TUNED_MALLOC)
    return Result(json.loads(output.splitlines()[-1])["samples_per_sec"], peak)


def contestants(args: argparse.Namespace) -> dict[str, Callable[[], Result]]:
    peers = ["--layout nhwc", "--layout nchw"]
    if args.gpu:
        peers = ["--device cuda", "--device cuda --cuda-graph", "--device cuda --compile --cuda-graph"]
    runs: dict[str, Callable[[], Result]] = {
        f"PyTorch {flags}": partial(time_pytorch, args, *flags.split()) for flags in peers
    }
    runs["Sluice"] = partial(time_sluice, args, "--benchmark=1")
    if args.records:
        runs["Sluice, reading records"] = partial(
            time_sluice, args, f"--data-train={args.records}", "--data-val=", "--data-nthreads=20"
        )
    runs["Sluice --eager"] = partial(time_sluice, args, "--benchmark=1", "--eager")
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default="python3", help="an interpreter that has PyTorch")
    parser.add_argument("--program", type=Path, default=HERE.parents[1] / "build/samples/train_cifar10")
    parser.add_argument("--records", type=Path, help="also time training on this RecordIO file")
    parser.add_argument("--gpu", action="store_true", help="run on GPU 0")
    parser.add_argument("--num-layers", type=int, default=110)
    parser.add_argument("--steps", type=int, default=8, help="timed steps in each round")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    runs = contestants(args)
    rounds = [{name: time() for name, time in runs.items()} for _ in range(args.rounds)]
    speeds = {name: sorted(each[name].samples_per_second for each in rounds) for name in runs}
    best_peer = max(statistics.median(speeds[name]) for name in runs if name.startswith("PyTorch"))

    print("| Run | Samples/s | Range | Ratio to PyTorch's best | Peak resident MiB |\n|---|---|---|---|---|")
    for name, timed in speeds.items():
        median = statistics.median(timed)
        peak = max(each[name].peak_mib for each in rounds)
        spread = f"{timed[0]:.1f} to {timed[-1]:.1f}"
        print(f"| {name} | {median:.1f} | {spread} | {median / best_peer:.2f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
