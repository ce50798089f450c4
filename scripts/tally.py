"""Counts test cases, of which one Catch2 program holds many."""

import re
from collections.abc import Iterable
from typing import NamedTuple

SKIP_STATUS = 77  # Meson's convention
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_ALL_PASSED = re.compile(r"^All tests passed \(\d+ assertions? in (\d+) test cases?\)$", re.MULTILINE)
_MIXED = re.compile(r"^test cases:(.*)$", re.MULTILINE)


class Tally(NamedTuple):
    passed: int = 0
    failed: int = 0
    skipped: int = 0


def count_cases(stdout: str, status: int) -> Tally:
    """Reads Catch2's closing summary. A program that prints none is one case."""
    text = _COLOUR.sub("", stdout)
    if totals := _ALL_PASSED.findall(text):
        tally = Tally(passed=int(totals[-1]))
    elif totals := _MIXED.findall(text):
        counts = {kind.strip(): int(count) for count, kind in re.findall(r"\| +(\d+) ([a-z ]+)", totals[-1])}
        passed = counts.get("passed", 0) + counts.get("failed as expected", 0)
        tally = Tally(passed, counts.get("failed", 0), counts.get("skipped", 0))
    else:
        tally = Tally(passed=int(status == 0), skipped=int(status == SKIP_STATUS))
    if status not in (0, SKIP_STATUS) and tally.failed == 0:
        return tally._replace(failed=1)  # a crash, a time-out, or a sanitizer's report at exit
    return tally


def report(tallies: Iterable[Tally]) -> int:
    """Prints the total and returns the exit status: a run in which nothing passed has failed."""
    total = Tally(*map(sum, zip(*tallies, strict=True)))
    print(f"{total.passed} passed, {total.failed} failed, {total.skipped} skipped")
    return 0 if total.passed > 0 and total.failed == 0 else 1
