#!/usr/bin/env python3
"""Writes docs/reference/ from the public headers: a page for each header, and an index.

It fails if a function, a type, an alias or a constant has no comment. A constructor, a data member and an
enumerator may leave that to their type, and a struct of options to the functions that take it.
"""

import argparse
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

from declarations import ROOT, Declaration, Entry, Header, read_headers

WIDTH = 100
WHERE = re.compile(r"(, )?Where( \w+)? = Where::current\(\)")
INDEX = """# API reference

`./run format` generates these pages from the public headers, so edit the headers and not the pages.

All names are in the namespace `sluice`. `<sluice/sluice.h>` includes every header. The signatures leave out
the last argument of most functions, `Where`, which records your line for errors.
The [conventions](../reference.md) hold throughout.
"""
# The index lists each header under the folder of the source tree that holds it.
SECTIONS = {
    "ops": "Arrays and operators",
    "graph": "Compiling, layers, optimisers and inference",
    "io": "Data, files and training",
    "memory": "Memory",
    "engine": "The engine, devices and the profiler",
}


def walk(entries: list[Entry]) -> Iterator[tuple[Entry, Declaration]]:
    for entry in entries:
        for declaration in entry.declarations:
            yield entry, declaration
            yield from walk(declaration.members)


def listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in dict.fromkeys(names))


def describe_options(header: Header) -> None:
    """Gives a struct of options that has no comment the names of the declarations that take it."""
    for entry, options in walk(header.entries):
        if entry.comment or not options.name.endswith("Options"):
            continue
        users = [
            where.scope.removesuffix("::") if user.kind == "constructor" else where.scope + user.name
            for where, user in walk(header.entries)
            if user is not options and re.search(rf"(?<!::)\b{options.name}\b", user.signature)
        ]
        if users:
            entry.comment = f"Holds the options of {listed(users)}."


def faults(header: Header, root: Path) -> Iterator[str]:
    for entry, declaration in walk(header.entries):
        if not entry.comment and declaration.kind not in ("constructor", "field"):
            place = f"{header.path.relative_to(root)}:{declaration.line}"
            yield f"{place}: {entry.scope}{declaration.name} has no /// comment that gives its meaning"


def prose(comment: str, docs: str) -> str:
    """Turns a comment into Markdown. An indented paragraph is code, and `docs` leads to that folder."""
    blocks = []
    for block in comment.split("\n\n"):
        if block.startswith("  "):
            blocks.append(f"```\n{textwrap.dedent(block)}\n```")
            continue
        parts = re.split(r"(`[^`]*`)", re.sub(r"\n(?!- ) *", " ", block))
        for index in range(0, len(parts), 2):
            text = re.sub(r"([<*\[])", r"\\\1", parts[index])
            parts[index] = re.sub(r"docs/([\w-]+\.md)", rf"[\g<0>]({docs}\1)", text)
        blocks.append("".join(parts))
    return "\n\n".join(blocks)


def code(declaration: Declaration) -> str:
    """Returns the signature, broken before a parameter wherever it would grow too wide."""
    *lines, last = WHERE.sub("", declaration.signature).split("\n")
    first, *rest = last.split(", ")
    lines.append(first)
    for part in rest:
        if len(lines[-1]) + len(part) > WIDTH:
            lines[-1:] = [f"{lines[-1]},", f"    {part}"]
        else:
            lines[-1] += f", {part}"
    return "\n".join(lines) + (";  // protected" if declaration.is_protected else ";")


def is_field(entry: Entry) -> bool:
    return bool(entry.declarations) and entry.declarations[0].kind == "field"


def is_bare_constructor(entry: Entry) -> bool:
    return not entry.comment and entry.declarations[0].kind == "constructor"


def sections(entries: list[Entry], level: int, docs: str) -> Iterator[str]:
    """Yields blocks of Markdown. A type's fields come first, as one list."""
    items = []
    for entry in filter(is_field, entries):
        meaning = f": {prose(entry.comment, docs)}" if entry.comment else ""
        item = listed([each.signature.removesuffix("{}") for each in entry.declarations]) + meaning
        items.append("- " + textwrap.indent(item, "  ").lstrip())
    if items:
        yield "\n".join(items)
    for entry in entries:
        if is_field(entry) or is_bare_constructor(entry):
            continue
        if entry.declarations:
            yield f"{'#' * level} {listed([entry.scope + each.name for each in entry.declarations])}"
            shown = []
            for each in entry.declarations:
                shown.append(each)
                shown += [
                    one for part in filter(is_bare_constructor, each.members) for one in part.declarations
                ]
            yield "\n".join(["```cpp", *map(code, shown), "```"])
        yield prose(entry.comment, docs)
        for each in entry.declarations:
            yield from sections(each.members, level + 1, docs)


def page_name(header: Header) -> str:
    return header.name.removesuffix(".h") + ".md"


def page(header: Header, root: Path) -> str:
    up = "../" * header.name.count("/")
    source = header.path.relative_to(root).as_posix()
    blocks = [
        f"# `<sluice/{header.name}>`",
        f"*Generated from [the header]({up}../../{source}). See the [index]({up}README.md).*",
        prose(header.preamble, f"{up}../"),
        *sections(header.entries, 2, f"{up}../"),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def index(headers: list[Header], root: Path) -> str:
    lines = [INDEX.rstrip()]
    for folder, title in SECTIONS.items():
        lines += ["", f"## {title}", "", "| Header | Declares |", "|---|---|"]
        for header in headers:
            if header.path.is_relative_to(root / folder):
                names = [entry.scope + each.name for entry in header.entries for each in entry.declarations]
                summary = listed(names) or prose(header.preamble, "../").partition("\n")[0]
                summary = summary.replace("|", r"\|")
                lines.append(f"| [`{header.name}`]({page_name(header)}) | {summary} |")
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a page is stale")
    parser.add_argument("--root", type=Path, default=ROOT, help="the top folder of the project")
    args = parser.parse_args()
    root = args.root.resolve()
    folder = root / "docs/reference"

    headers = [header for header in read_headers(root) if header.entries or header.preamble]
    for header in headers:
        describe_options(header)
    found = [fault for header in headers for fault in faults(header, root)]
    wanted = {folder / page_name(header): page(header, root) for header in headers}
    wanted[folder / "README.md"] = index(headers, root)
    present = {path: path.read_text(encoding="utf-8") for path in folder.rglob("*.md")}
    for path in sorted(wanted.keys() | present.keys()):
        if wanted.get(path) == present.get(path):
            continue
        if args.check:
            found.append(f"{path.relative_to(root)} is stale; ./run format generates it again")
        elif path in wanted:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(wanted[path], encoding="utf-8")
        else:
            path.unlink()
    sys.exit("\n".join(found) or None)


if __name__ == "__main__":
    main()
