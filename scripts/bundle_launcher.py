#!/usr/bin/env python3
"""Runs a bundle of Sluice, with NVIDIA's libraries taken from this Python's packages if it has them.

run test [NAME...]    the tests, or those with these names
run gpu-report ...    test and time Sluice on this machine; see run gpu-report --help
run SAMPLE [ARGS]     a sample, such as train_mnist; `sluice SUBCOMMAND`, beside run, does the same
run COMMAND [ARGS]    any other command, such as mpirun, with the libraries and the samples on its path
"""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from runtime import program_environment, read_tests
from tally import SKIP_STATUS, Tally, count_cases, report

ROOT = Path(__file__).resolve().parents[1]
SAMPLES = "build/samples"


def run_test(test: dict[str, Any]) -> Tally:
    command = test["command"]
    print(f"== {test['name']}", flush=True)
    if not Path(command[0]).is_relative_to(ROOT) or not Path(command[0]).exists():
        output, status = "skipped: its program is not in the bundle\n", SKIP_STATUS
    else:
        try:
            result = subprocess.run(
                command,
                cwd=ROOT / "build",
                env=os.environ | test["environment"],
                timeout=test["timeout"],
                stdout=subprocess.PIPE,
                text=True,
                errors="replace",
            )
            output, status = result.stdout, result.returncode
        except subprocess.TimeoutExpired:
            output, status = f"timed out after {test['timeout']} s\n", 1
    print(output, end="", flush=True)
    return count_cases(output, status)


def run_tests(names: list[str]) -> int:
    tests = read_tests(ROOT)
    known = [test["name"] for test in tests]
    if unknown := set(names) - set(known):
        sys.exit(f"run: no test is called {', '.join(unknown)}; there are {', '.join(known)}")
    return report([run_test(test) for test in tests if not names or test["name"] in names])


def located(word: str) -> str:
    """Finds build/samples/NAME in the bundle, unless the current folder has it."""
    path = Path(word)
    is_sample = path.parent == Path(SAMPLES) and not path.exists() and (ROOT / path).is_file()
    return str(ROOT / path) if is_sample else word


def main(command: str = "--help", *arguments: str) -> None:
    if command in ("-h", "--help"):
        print(__doc__, end="")
        return
    if command == "gpu-report":  # it keeps the bundle's libraries away from PyTorch
        os.execv(sys.executable, [sys.executable, str(ROOT / command), *arguments])
    os.environ.update(program_environment(ROOT))
    if command == "test":
        sys.exit(run_tests(list(arguments)))
    os.environ["PATH"] = f"{ROOT / SAMPLES}:{os.environ['PATH']}"
    program = shutil.which(located(command))
    if program is None:
        sys.exit(f"run: '{command}' is neither a sample nor a program")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and a program would inherit that
    os.execv(program, [program, *map(located, arguments)])


if __name__ == "__main__":
    main(*(["sluice"] if Path(sys.argv[0]).name == "sluice" else []), *sys.argv[1:])
