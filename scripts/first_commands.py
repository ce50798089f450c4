#!/usr/bin/env python3
"""first_commands.py FILE: keeps one command for each source in a compile_commands.json.

clang-tidy checks a source once for each of its commands. It also refuses an option that only g++ has.
"""

import json
import re
import sys
from pathlib import Path


def main(file: Path) -> None:
    commands = {entry["file"]: entry for entry in reversed(json.loads(file.read_text()))}
    file.write_text(re.sub(r" -mmemset-strategy=\S+", "", json.dumps(list(commands.values()))))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
