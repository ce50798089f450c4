#!/usr/bin/env python3
"""Fails if a public operator is missing from the table of cases or the run against PyTorch."""

import re
import unittest
from pathlib import Path

HERE = Path(__file__).parent
HEADERS = HERE.parents[1] / "ops/include/sluice/ops"
# These make values from nothing, so there is no operand for a row to vary.
TESTED_APART = {"creation.h": "types_test.cpp array_test.cpp", "random.h": "random_test.cpp"}
# A row also runs in a graph.
EAGER_ONLY = {"batched_nms", "nms", "unique", "unique_all"}


def operators(header):
    public = re.sub(r"namespace detail \{.*?// namespace detail", "", header.read_text(), flags=re.DOTALL)
    return set(re.findall(r"^[A-Za-z][\w:<>]*&? (?!operator)(\w+)\(", public, re.MULTILINE))


def missing(names, files):
    text = "".join(file.read_text() for file in files)
    return sorted(name for name in names if not re.search(rf"\b{name}\b[(),]", text))


class Rows(unittest.TestCase):
    def test_every_operator_has_a_row(self):
        headers = list(HEADERS.glob("*.h"))
        self.assertGreater(sum(len(operators(header)) for header in headers), 100)
        for header in headers:
            files = [HERE / name for name in TESTED_APART.get(header.name, "").split()]
            self.assertEqual(
                missing(operators(header) - EAGER_ONLY, files or HERE.glob("cases/*.cpp")), [], header.name
            )

    def test_every_operator_is_compared_with_pytorch(self):
        for header in HEADERS.glob("*.h"):
            if header.name not in TESTED_APART:
                files = list(HERE.parent.glob("torch/operator*.cpp"))
                self.assertEqual(missing(operators(header) - {"to_device"}, files), [], header.name)


if __name__ == "__main__":
    unittest.main()
