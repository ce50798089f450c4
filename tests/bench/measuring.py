"""Runs contestants in turn, and prints their ratios."""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass

# Without these, PyTorch hands its buffers back to the system at every step and is much slower.
TUNED_MALLOC = {
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
    "MALLOC_MMAP_THRESHOLD_": "1000000000",
    "MALLOC_TOP_PAD_": "268435456",
}


@dataclass
class Result:
    figure: float
    peak_mib: float
    output: str


def run(command, environment=None):
    """Returns all that the command printed, and its peak resident memory in MiB."""
    command = [str(word) for word in command]
    settings = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=os.environ | (environment or {}), **settings) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{' '.join(command)} failed:\n{output}")
    return output, usage.ru_maxrss / 1024


def json_figures(output):
    return json.loads(re.findall(r"^\{.*\}$", output, re.MULTILINE)[-1])


def logging_flags(steps):
    """For a training program. A log line waits for its step, so one covers several, as in real training."""
    return f"--disp-batches={steps // 2}", f"--max-steps={steps // 2 * 3 + 1}"


def logged_speeds(output):
    return [float(speed) for speed in re.findall(r"Speed: ([\d.]+)", output)]


def logged_speed(output):
    """The first line pays for the warm-up."""
    return statistics.median(logged_speeds(output)[1:])


def from_json(field, command, environment=None):
    """A contestant whose figure is in a line of JSON."""

    def measure():
        output, peak = run(command, environment)
        return Result(json_figures(output)[field], peak, output)

    return measure


def timed(command, environment=None):
    """A contestant whose figure is the seconds that it takes."""

    def measure():
        start = time.perf_counter()
        output, peak = run(command, environment)
        return Result(time.perf_counter() - start, peak, output)

    return measure


def from_log(command):
    """A training program."""

    def measure():
        output, peak = run(command)
        return Result(logged_speed(output), peak, output)

    return measure


def take_turns(contestants, rounds):
    """Each contestant's median figure, with its highest peak."""
    results = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, measure in contestants.items():
            results[name].append(measure())
            print(
                f"  {name}: {results[name][-1].figure:.4g}, {results[name][-1].peak_mib:.0f} MiB",
                file=sys.stderr,
            )
    return {
        name: Result(statistics.median(r.figure for r in runs), max(r.peak_mib for r in runs), runs[0].output)
        for name, runs in results.items()
    }


def best(results, prefix, choose=max):
    """Of a peer's several settings."""
    return choose(
        (result for name, result in results.items() if name.startswith(prefix)), key=lambda r: r.figure
    )


def row(work, ours, theirs, unit, peer):
    ratio = ours / theirs
    figures = f"{round(ours, 1):g} {unit} | {round(theirs, 1):g}, {peer}"
    return f"| {work} | {figures} | {ratio:.{2 if ratio >= 0.01 else 4}f} |"


def lone_row(work, figure):
    """For a figure that has no peer."""
    return f"| {work} | {figure} | | |"


def header(*columns):
    return f"| {' | '.join(columns)} |\n" + "|---" * len(columns) + "|"


HEADER = header("Work", "Sluice", "Peer", "Ratio")
