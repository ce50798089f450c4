#!/usr/bin/env python3
"""Follows docs/tutorial.md as its reader would.

tutorial.py extract PAGE FILE       writes the page's program of that name
tutorial.py run PAGE PROGRAM...     runs the page's commands in an empty folder, and checks what they print

A block of C++ that opens with `// NAME.cpp` starts a program, and any other continues it. A block of text is
what the block of commands before it prints. The build has compiled the programs, so `c++` is not run.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

# Training ends with slightly different weights on each kind of processor.
TOLERANCE = 0.1
FRACTION = re.compile(r"\d+\.\d+")


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def programs_of(page):
    programs = {}
    for block in blocks_of(page, "cpp"):
        if start := re.match(r"// (\w+\.cpp)\n", block):
            name = start[1]
        programs[name] = programs.get(name, "") + block
    return programs


def agree(shown, printed):
    if re.fullmatch(FRACTION, shown) or re.fullmatch(FRACTION, printed):
        return abs(float(shown) - float(printed)) <= TOLERANCE
    return shown == printed


def run(page, built):
    programs = {program.name: program for program in built}
    path = os.pathsep.join([str(programs["sluice"].parent), os.environ["PATH"]])
    with tempfile.TemporaryDirectory() as folder:
        for commands, shown in zip(blocks_of(page, "sh"), blocks_of(page, "text"), strict=True):
            printed = ""
            for command in commands.splitlines():
                print("$", command, flush=True)
                if match := re.fullmatch(
                    r"c\+\+ -O2 (\w+)\.cpp \$\(pkg-config --cflags --libs sluice\) -o \1", command
                ):
                    Path(folder, match[1]).symlink_to(programs[match[1]])
                else:
                    environment = os.environ | {"PATH": path}
                    printed += subprocess.check_output(
                        shlex.split(command), cwd=folder, env=environment, text=True
                    )
            print(printed, end="", flush=True)
            expected, got = shown.split(), printed.split()
            if len(expected) != len(got) or not all(map(agree, expected, got)):
                sys.exit(f"but the tutorial shows:\n{shown}")


if __name__ == "__main__":
    action, page, *files = sys.argv[1:]
    if action == "extract":
        Path(files[0]).write_text(programs_of(Path(page))[Path(files[0]).name])
    else:
        run(Path(page), [Path(file).absolute() for file in files])
