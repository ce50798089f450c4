#!/usr/bin/env python3
"""learns.py RATIO PROGRAM [ARGUMENT]: runs an example in an empty folder, and fails unless it has learned.

The last line that an example prints has a held-out figure and a baseline's. Their ratio must reach RATIO,
which is above 1 for a score and below 1 for an error.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

needed, program, *arguments = sys.argv[1:]
with tempfile.TemporaryDirectory() as folder:
    command = [Path(program).absolute(), *arguments]
    printed = subprocess.check_output(command, cwd=folder, text=True, errors="replace")
print(printed, end="")
figures = re.fullmatch(r"Held-out .*: (\S+), against (\S+) for .*", printed.splitlines()[-1])
if not figures:
    sys.exit("the last line compares no figure with a baseline")
ratio, bound = float(figures[1]) / float(figures[2]), float(needed)
if not (ratio >= bound if bound > 1 else ratio <= bound):
    sys.exit(f"the figure is {ratio:.3g} times the baseline's, and should reach {needed}")
