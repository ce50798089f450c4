#!/usr/bin/env python3
"""Tests Sluice on this machine's GPU and times it beside PyTorch, unattended and with no network.

With no GPU it times the CPU alone. The exit status is 1 if a part failed, and 2 if the arguments are refused.
See docs/gpu-report.md.

Every run describes the machine, and on a GPU its libraries, the bandwidth of a copy and the time of a CUDA
graph of empty launches. A line of results.jsonl has a part's name, status, seconds, summary, figures, failed
trials and warnings. "unfinished" means that PyTorch met its deadline, and "timed out" that Sluice did.
"""

import argparse
import contextlib
import math
import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "scripts"), str(ROOT / "tests/bench")]

import machine
from agenda import GROUPS, Agenda
from launcher import Launcher
from measuring import TUNED_MALLOC
from results import FILES, Results
from runtime import program_environment
from schedule import Schedule

CIFAR = "cifar10-jpeg.tar.xz"
# An optimiser imports the second at its first step, and torch.compile the third.
TORCH_MODULES = "torch", "torch._dynamo", "torch._inductor.compile_fx"


def default_python():
    installed = ROOT / ".cache/torch/bin/python"
    return os.environ.get("SLUICE_TORCH_PYTHON") or str(installed if installed.exists() else sys.executable)


def parse_arguments():
    parser = argparse.ArgumentParser(prog="gpu-report", description=__doc__)
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)}; all by default"
    )
    parser.add_argument(
        "--seconds", type=float, default=560, help="the limit on the whole run; 560 by default"
    )
    parser.add_argument(
        "--out", type=Path, help="the folder for the results; gpu-report-DATE-TIME by default"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier report in that folder")
    parser.add_argument("--cifar", type=Path, help=f"{CIFAR}; by default the one in $SLUICE_TEST_DATA")
    parser.add_argument("--python", default=default_python(), help="a Python that has PyTorch")
    args = parser.parse_intermixed_args()
    if unknown := [group for group in args.groups if group not in GROUPS]:
        parser.error(f"there is no group called {unknown[0]}; choose from {', '.join(GROUPS)}")
    if not (math.isfinite(args.seconds) and 1 <= args.seconds <= 1e6):
        parser.error("--seconds must be from 1 to 1000000")
    if shutil.which(args.python) is None:
        parser.error(f"there is no Python at {args.python}")
    if args.cifar is not None and not args.cifar.is_file():
        fault = "is a folder" if args.cifar.is_dir() else "is not a file"
        parser.error(f"--cifar takes the archive {CIFAR}, but {args.cifar} {fault}")
    if (
        args.cifar is None
        and Path(folder := os.environ.get("SLUICE_TEST_DATA", ""), CIFAR).is_file()
        and folder
    ):
        args.cifar = Path(folder, CIFAR)
    args.out = args.out or Path(time.strftime("gpu-report-%Y%m%d-%H%M%S"))
    nearest = next(path for path in (args.out, *args.out.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        parser.error(f"--out takes a folder, but {nearest} is not one")
    if not args.overwrite and any(os.path.lexists(args.out / name) for name in FILES):
        parser.error(f"{args.out} holds an earlier report; choose another --out, or pass --overwrite")
    return args


def torch_environment(scratch):
    caches = {"TORCHINDUCTOR_CACHE_DIR": scratch / "inductor", "TRITON_CACHE_DIR": scratch / "triton"}
    # By default, asking whether there is a GPU starts CUDA, which does not survive a fork.
    return os.environ | TUNED_MALLOC | caches | {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}


def report(args, start, scratch):
    # What is kept back is for killing the last job, and for deleting the scratch files.
    reserve = min(0.4 + args.seconds / 40, 12)
    end, last_wait = start + args.seconds - reserve, start + args.seconds - reserve / 2
    with contextlib.ExitStack() as stack:

        def start_launcher(name, python, environment, preload=()):
            launcher = Launcher(python, environment, scratch / f"{name}.log", last_wait, preload)
            return stack.enter_context(contextlib.closing(launcher))

        torch = start_launcher("torch", args.python, torch_environment(scratch), TORCH_MODULES)
        programs = start_launcher("programs", sys.executable, program_environment(ROOT))
        gpus = machine.list_gpus(min(args.seconds / 4, 30))
        agenda = Agenda(ROOT, gpus, args.groups or GROUPS, args.cifar and args.cifar.resolve(), scratch)
        results = Results(
            args.out, agenda.comparisons, agenda.names(), machine.stamp(ROOT), agenda.conditions
        )
        schedule = Schedule(programs, torch, scratch, results, end)
        schedule.run_part(agenda.first, end)
        schedule.run_untimed([agenda.checks, agenda.nccl], agenda.background, agenda.timed())
        schedule.run_timed(agenda.timed())
    print(f"\n{results.summary()}\nThe whole report is in {args.out / 'report.md'}", flush=True)
    return 1 if results.failures() else 0


def main():
    start = time.monotonic()
    args = parse_arguments()
    sys.stdout.reconfigure(errors="replace")
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda number, frame: sys.exit(128 + number))
    try:
        args.out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="gpu-report-", ignore_cleanup_errors=True) as scratch:
            return report(args, start, Path(scratch))
    except OSError as error:
        sys.exit(f"gpu-report: {error}")


if __name__ == "__main__":
    sys.exit(main())
