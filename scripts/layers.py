#!/usr/bin/env python3
"""layers.py FILE...: checks what the files include, and the sizes of their folders.

Paths are from the top folder.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LAYERS = ("engine", "memory", "ops", "graph", "io", "samples", "tests")
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')
# The folders of ops/ that every operator family builds on, and that may use no family.
FOUNDATIONS = ("ops/core/", "ops/kernel/")
MOST_FILES = 30
# A standard header has neither a folder nor an extension.
STANDARD = re.compile(r"[a-z_]+")


def layer_of(header: str) -> str | None:
    if header.startswith("sluice/"):
        return next((layer for layer in LAYERS if (ROOT / layer / "include" / header).exists()), None)
    top = header.partition("/")[0]
    return top if top in LAYERS and "/" in header else None


def faults(file: Path, text: str) -> Iterator[str]:
    own = file.parts[0]
    if own not in LAYERS:
        return
    for number, line in enumerate(text.splitlines(), 1):
        if (match := INCLUDE.match(line)) is None:
            continue
        header, layer = match[2], layer_of(match[2])
        is_public = header.startswith("sluice/")
        if layer is not None and LAYERS.index(layer) > LAYERS.index(own):
            yield f"{file}:{number}: {own}/ may not use {header}, which is in {layer}/"
        elif file.parts[1] == "include" and not is_public and not STANDARD.fullmatch(header):
            yield f"{file}:{number}: a public header may include only public and standard ones, not {header}"
        elif (
            file.as_posix().startswith(FOUNDATIONS)
            and header.startswith(("ops/", "sluice/ops"))
            and not header.startswith(FOUNDATIONS)
        ):
            yield f"{file}:{number}: {file.parent}/ may use no operator family, but includes {header}"
        elif own == "samples" and layer not in (None, own) and not is_public:
            yield f"{file}:{number}: a sample may not use the private header {header}"


def crowding(folder: Path, names: list[str]) -> Iterator[str]:
    count = sum(name.endswith((".cpp", ".h", ".cu", ".cuh")) for name in names)
    if count > MOST_FILES:
        yield f"{folder}/ holds {count} source files; give some a folder, as the limit is {MOST_FILES}"


if __name__ == "__main__":
    found = [fault for name in sys.argv[1:] for fault in faults(Path(name), (ROOT / name).read_text())]
    for folder in sorted({Path(name).parent for name in sys.argv[1:]}):
        found += crowding(folder, [path.name for path in (ROOT / folder).iterdir()])
    sys.exit("\n".join(found) or None)
