#!/usr/bin/env python3
"""Runs a bundle of Sluice, with NVIDIA's libraries taken from this Python's packages if it has them.

run test [NAME...]    the tests, or those with these names
run SAMPLE [ARGS]     a sample, such as train_mnist
run COMMAND [ARGS]    any other command, such as mpirun, with the libraries on its path
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from tally import SKIP_STATUS, Tally, count_cases, report

ROOT = Path(__file__).resolve().parent
ROOT_MARK = "@ROOT@"
TEST_LIST = "tests.json"


def library_path() -> str:
    nvidia = [folder for packages in sys.path for folder in sorted(Path(packages).glob("nvidia/*/lib"))]
    folders = [ROOT / "lib", os.environ.get("LD_LIBRARY_PATH"), *nvidia]
    return ":".join(str(folder) for folder in folders if folder)


def run_test(test: dict[str, Any]) -> Tally:
    command = [word.replace(ROOT_MARK, str(ROOT)) for word in test["command"]]
    settings = {name: value.replace(ROOT_MARK, str(ROOT)) for name, value in test["environment"].items()}
    print(f"== {test['name']}", flush=True)
    if not Path(command[0]).is_relative_to(ROOT) or not Path(command[0]).exists():
        output, status = "skipped: its program is not in the bundle\n", SKIP_STATUS
    else:
        try:
            result = subprocess.run(
                command,
                cwd=ROOT / "build",
                env=os.environ | settings,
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
    tests = json.loads((ROOT / TEST_LIST).read_text())
    known = [test["name"] for test in tests]
    if unknown := set(names) - set(known):
        sys.exit(f"run: no test is called {', '.join(unknown)}; there are {', '.join(known)}")
    return report([run_test(test) for test in tests if not names or test["name"] in names])


def main(command: str = "--help", *arguments: str) -> None:
    if command in ("-h", "--help"):
        print(__doc__, end="")
        return
    os.environ["LD_LIBRARY_PATH"] = library_path()
    os.environ["PATH"] = f"{ROOT / 'bin'}:{os.environ.get('PATH', os.defpath)}"
    if command == "test":
        sys.exit(run_tests(list(arguments)))
    program = shutil.which(command, path=ROOT / "build/samples") or shutil.which(command)
    if program is None:
        sys.exit(f"run: '{command}' is neither a sample nor a program")
    os.execv(program, [program, *arguments])


if __name__ == "__main__":
    main(*sys.argv[1:])
