#!/usr/bin/env python3
"""Runs scripts/reference.py on a small header. It is skipped until `./run lint` has installed libclang."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PYTHON = Path(os.environ.get("SLUICE_LINT_PYTHON", ROOT / ".cache/lint/bin/python"))
HEADER = """// Declares a toy.
#pragma once

namespace sluice {
namespace detail {
void hidden();
}

struct ScaleOptions {
  /// Multiplies <x>.
  double factor = 2;
};

/// Scales x.
int scale(int x, const ScaleOptions& options = {});
inline int scale(long x) { return 7; }

/// Counts calls.
class Counter {
 public:
  Counter() = default;
  Counter(const Counter&) = delete;
  /// These change the count.
  void up();
  void down();

 private:
  void secret();
};
}  // namespace sluice
"""


@unittest.skipUnless(PYTHON.exists(), "./run lint has not installed libclang")
class Reference(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.root = Path(folder.name)
        self.pages = self.root / "docs/reference"
        self.header = self.root / "ops/include/sluice/toy.h"
        self.header.parent.mkdir(parents=True)

    def generate(self, header, *flags):
        self.header.write_text(header)
        command = [PYTHON, ROOT / "scripts/reference.py", "--root", self.root, *flags]
        outcome = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(outcome.returncode, 1 if outcome.stderr else 0)
        return outcome.stderr

    def test_a_page_has_the_public_signatures_and_their_meanings(self):
        self.assertEqual(self.generate(HEADER), "")
        page = (self.pages / "toy.md").read_text()
        for wanted in (
            "int scale(int x, const ScaleOptions& options = {});\n",
            "inline int scale(long x);\n```\n\nScales x.",
            "Holds the options of `scale`.\n\n- `double factor = 2`: Multiplies \\<x>.",
            "class Counter;\nCounter();\n",
            "### `Counter::up`, `Counter::down`",
        ):
            self.assertIn(wanted, page)
        self.assertNotRegex(page, "hidden|secret|delete")

    def test_a_declaration_does_not_borrow_an_unrelated_comment(self):
        faults = self.generate(HEADER.replace("inline int scale(", "inline int shift("))
        self.assertEqual(
            faults, "ops/include/sluice/toy.h:16: shift has no /// comment that gives its meaning\n"
        )

    def test_stale_pages_are_found(self):
        self.generate(HEADER)
        self.assertEqual(self.generate(HEADER, "--check"), "")
        (self.pages / "gone.md").touch()
        faults = self.generate(HEADER.replace("factor = 2", "factor = 3"), "--check")
        self.assertRegex(faults, r"gone.md is stale.*\n.*toy.md is stale")


if __name__ == "__main__":
    unittest.main()
