#!/usr/bin/env python3
"""The count that closes `./run test`, on summaries in Catch2's format."""

import contextlib
import io
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "scripts"))

from tally import count_cases, report

PASSED = "All tests passed (40 assertions in 12 test cases)\n"
MIXED = (
    "test cases:  14 |  9 passed | 2 failed | 2 skipped | 1 failed as expected\nassertions: 9 | 7 passed\n"
)


class TallyTest(unittest.TestCase):
    def test_counts_cases_and_not_assertions(self):
        self.assertEqual(count_cases(PASSED, 0), (12, 0, 0))
        self.assertEqual(count_cases("All tests passed (1 assertion in 1 test case)\n", 0), (1, 0, 0))
        self.assertEqual(count_cases(MIXED, 42), (10, 2, 2))
        self.assertEqual(count_cases("test cases: 3 | \x1b[0;32m2 passed\x1b[0m | 1 skipped\n", 0), (2, 0, 1))

    def test_a_bad_exit_fails_whatever_was_printed(self):
        self.assertEqual(count_cases(PASSED, 66), (12, 1, 0))
        self.assertEqual(count_cases("", -11), (0, 1, 0))

    def test_another_program_is_one_case(self):
        self.assertEqual(count_cases("fine", 0), (1, 0, 0))
        self.assertEqual(count_cases("", 77), (0, 0, 1))

    def test_only_a_run_with_passes_and_no_failures_succeeds(self):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            statuses = [report(run) for run in ([(2, 0, 1), (3, 0, 0)], [(2, 1, 0)], [(0, 0, 4)], [])]
        self.assertEqual(statuses, [0, 1, 1, 1])
        self.assertEqual(output.getvalue().splitlines()[0], "5 passed, 0 failed, 1 skipped")


if __name__ == "__main__":
    unittest.main()
