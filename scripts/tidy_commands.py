#!/usr/bin/env python3
"""tidy_commands.py BUILD SOURCE...: writes BUILD/tidy/compile_commands.json, which compiles each source once.

A merged translation unit whose sources are all wanted stays whole, which is several times faster to check.
Any other source gets a command of its own, with the flags of its unit.
"""

import json
import re
import shlex
import sys
from pathlib import Path


def sources_of(file: Path) -> list[Path]:
    """Returns the sources that a merged unit includes, or else the file itself."""
    if not file.name.endswith("-unity0.cpp"):
        return [file]
    return [
        Path(name).resolve() for name in re.findall(r'^#include ?[<"](.*\.cpp)[>"]', file.read_text(), re.M)
    ]


def main(build: Path, wanted: set[Path]) -> None:
    unchecked = set(wanted)
    commands = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        unit = (build / entry["file"]).resolve()
        sources = sources_of(unit)
        due = [source for source in sources if source in unchecked]
        unchecked.difference_update(due)
        # clang refuses these options of g++.
        words = [
            w for w in shlex.split(entry["command"]) if not w.startswith(("-mmemset-strategy", "--param"))
        ]
        flags = [word for word in words if word != entry["file"]]
        for file in [unit] if len(due) > 1 and wanted.issuperset(sources) else due:
            commands.append({"directory": str(build), "file": str(file), "arguments": [*flags, str(file)]})
    (build / "tidy").mkdir(exist_ok=True)
    (build / "tidy/compile_commands.json").write_text(json.dumps(commands))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), {Path(name).resolve() for name in sys.argv[2:]})
