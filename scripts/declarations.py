"""Reads the declarations of the public headers with libclang, and pairs each with its `///` comment.

A comment belongs to the declaration below it. It also covers those that follow with no blank line between,
if they are overloads of the same name, if it names them in backticks, or if it starts with "These".
"""

import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from clang.cindex import (  # type: ignore[import-untyped]
    AccessSpecifier,
    Cursor,
    CursorKind,
    Diagnostic,
    Index,
    TranslationUnit,
)

ROOT = Path(__file__).resolve().parents[1]
KINDS = {
    CursorKind.CLASS_DECL: "type",
    CursorKind.STRUCT_DECL: "type",
    CursorKind.CLASS_TEMPLATE: "type",
    CursorKind.CLASS_TEMPLATE_PARTIAL_SPECIALIZATION: "type",
    CursorKind.ENUM_DECL: "type",
    CursorKind.FUNCTION_DECL: "function",
    CursorKind.FUNCTION_TEMPLATE: "function",
    CursorKind.CXX_METHOD: "function",
    CursorKind.CONVERSION_FUNCTION: "function",
    CursorKind.CONSTRUCTOR: "constructor",
    CursorKind.DESTRUCTOR: "function",
    CursorKind.USING_DECLARATION: "name",
    CursorKind.TYPE_ALIAS_DECL: "name",
    CursorKind.TYPE_ALIAS_TEMPLATE_DECL: "name",
    CursorKind.CONCEPT_DECL: "name",
    CursorKind.VAR_DECL: "name",
    CursorKind.FIELD_DECL: "field",
    CursorKind.ENUM_CONSTANT_DECL: "field",
}
DIRECTIVE = re.compile(r"// (NOLINT|clang-format)")


@dataclass
class Declaration:
    # One of the values of KINDS.
    kind: str
    name: str
    signature: str
    line: int
    is_protected: bool
    members: list["Entry"]


@dataclass
class Entry:
    """Declarations that share a comment. With none, the comment is a remark that stands between others."""

    comment: str
    # The namespaces and classes around them, without `sluice::`.
    scope: str = ""
    declarations: list[Declaration] = field(default_factory=list)

    def covers(self, name: str) -> bool:
        is_overload = name == self.declarations[-1].name
        return is_overload or self.comment.startswith("These ") or f"`{name}`" in self.comment


class Header:
    def __init__(self, path: Path) -> None:
        self.path = path
        # As a program includes it, without the leading "sluice/".
        self.name = path.as_posix().partition("/include/sluice/")[2]
        self.source = path.read_bytes()
        self.lines = self.source.decode().splitlines()
        preamble = self.lines[: self.lines.index("#pragma once")]
        self.preamble = "\n".join(line[3:] for line in preamble if line.startswith("//"))
        self.entries: list[Entry] = []

    def comments_above(self, line: int) -> tuple[list[str], str, bool]:
        """Returns the remarks and the `///` comment above a line, and whether a blank line is among them."""
        start = line - 1
        while start > 0 and re.fullmatch(r"\s*(//.*)?", self.lines[start - 1]):
            start -= 1
        lines = [each.strip() for each in self.lines[start : line - 1] if not DIRECTIVE.search(each)]
        plain = "\n".join("" if each.startswith("///") else each[3:] for each in lines)
        comment = "\n".join(each[4:] for each in lines if each.startswith("///"))
        return [each.strip() for each in plain.split("\n\n") if each.strip()], comment, "" in lines

    def signature(self, cursor: Cursor, kind: str) -> str:
        """Returns the declaration without its body, on one line after any template head."""
        end = cursor.extent.end.offset
        for child in cursor.get_children():
            if child.kind == CursorKind.COMPOUND_STMT:
                end = child.extent.start.offset
        lines = re.sub(r"//.*", "", self.source[cursor.extent.start.offset : end].decode()).splitlines()
        head = ""
        while len(lines) > 1 and re.match(r"\s*(template|requires)\b", lines[0]):
            head += lines.pop(0).strip() + "\n"
        body = {"type": r" \{.*", "constructor": r"(?<=\)) : .*", "name": r" = \[\].*"}.get(kind, "$")
        text = re.sub(body, "", " ".join(" ".join(lines).split()))
        # libclang ends a defaulted constructor one character early.
        return head + re.sub(r"\[\[nodiscard\]\] | override$| = default?$", "", text)

    def read(self, cursors: list[Cursor], scope: str) -> list[Entry]:
        entries: list[Entry] = []
        is_adjacent, last_line = False, 0
        for cursor in cursors:
            if (kind := kind_of(cursor)) is None:
                is_adjacent = False
                continue
            line = cursor.extent.start.line
            # An enumerator or a member may share its line with its type, or with the one before it.
            has_own_line = line not in (last_line, cursor.lexical_parent.location.line)
            remarks, comment, is_apart = self.comments_above(line) if has_own_line else ([], "", False)
            entries += [Entry(remark) for remark in remarks]
            last_line = line
            if is_boilerplate(cursor) and not comment:
                is_adjacent = False
                continue
            name = (
                cursor.spelling if cursor.spelling.startswith("operator") else cursor.spelling.split("<")[0]
            )
            members = self.read(list(cursor.get_children()), f"{scope}{name}::") if kind == "type" else []
            is_protected = cursor.access_specifier == AccessSpecifier.PROTECTED
            declaration = Declaration(kind, name, self.signature(cursor, kind), line, is_protected, members)
            if comment or is_apart or not is_adjacent or not entries[-1].covers(name):
                entries.append(Entry(comment, scope))
            entries[-1].declarations.append(declaration)
            is_adjacent = True
        return entries


def kind_of(cursor: Cursor) -> str | None:
    """Returns None for what is private, only declared ahead, or defined outside its class."""
    kind = KINDS.get(cursor.kind)
    if kind is None or cursor.access_specifier == AccessSpecifier.PRIVATE:
        return None
    if (kind == "type" and not cursor.is_definition()) or cursor.semantic_parent != cursor.lexical_parent:
        return None
    if cursor.kind == CursorKind.FUNCTION_TEMPLATE:
        is_constructor = cursor.spelling.split("<")[0] == cursor.semantic_parent.spelling
        return "constructor" if is_constructor else kind
    return kind


def is_boilerplate(cursor: Cursor) -> bool:
    """These mean what they do in any class, so they are left out unless they have a comment."""
    if cursor.kind in (CursorKind.DESTRUCTOR, CursorKind.USING_DECLARATION):
        return True
    return bool(
        cursor.is_copy_constructor()
        or cursor.is_move_constructor()
        or cursor.is_copy_assignment_operator_method()
        or cursor.is_move_assignment_operator_method()
        or cursor.availability.name == "NOT_AVAILABLE"
        or any(child.kind == CursorKind.CXX_OVERRIDE_ATTR for child in cursor.get_children())
    )


def namespaces(parent: Cursor, path: str = "") -> Iterator[tuple[Cursor, str]]:
    """Yields each block of a public namespace, with its name below `sluice::`."""
    for cursor in parent.get_children():
        name = f"{path}{cursor.spelling}::"
        if cursor.kind == CursorKind.NAMESPACE and name.startswith("sluice::") and "::detail::" not in name:
            yield cursor, name.removeprefix("sluice::")
            yield from namespaces(cursor, name)


def read_headers(root: Path = ROOT) -> list[Header]:
    """Returns the public headers, sorted by name. Ends the program if one does not compile."""
    paths = [path for path in root.glob("*/include/sluice/**/*.h") if path.parent.name != "detail"]
    headers = {str(path): Header(path) for path in paths}
    unit = Index.create().parse(
        "all.cpp",
        ["-std=c++20", *compiler_headers(), *(f"-I{folder}" for folder in root.glob("*/include"))],
        [("all.cpp", "".join(f'#include "{path}"\n' for path in sorted(headers)))],
        TranslationUnit.PARSE_SKIP_FUNCTION_BODIES,
    )
    if errors := [str(each) for each in unit.diagnostics if each.severity >= Diagnostic.Error]:
        raise SystemExit("\n".join(errors))
    for cursor, scope in namespaces(unit.cursor):
        if header := headers.get(cursor.location.file.name):
            header.entries += header.read(list(cursor.get_children()), scope)
    return sorted(headers.values(), key=lambda header: header.name)


def compiler_headers() -> list[str]:
    """libclang does not find the standard library by itself, so this asks the C++ compiler where it is."""
    command = [*shlex.split(os.environ.get("CXX", "c++")), "-xc++", "-E", "-v", os.devnull]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return [f"-isystem{folder}" for folder in re.findall(r"^ (/\S+)$", report, re.MULTILINE)]
