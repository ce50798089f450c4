#!/usr/bin/env python3
"""The rule that each folder uses only those below it."""

import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "scripts"))
from layers import crowding, faults


def count(file, header):
    return len(list(faults(Path(file), f"// a comment\n#include {header}\n")))


class Layers(unittest.TestCase):
    def test_a_folder_may_use_itself_and_those_below(self):
        for header in ('"ops/core/op.h"', "<sluice/engine.h>", "<fmt/format.h>", "<memory>"):
            self.assertEqual(count("ops/core/a.cpp", header), 0, header)

    def test_a_folder_may_not_use_one_above(self):
        for header in ('"graph/plan/plan.h"', "<sluice/compile.h>", '"tests/support/arrays.h"'):
            self.assertEqual(count("ops/core/a.cpp", header), 1, header)

    def test_a_public_header_includes_nothing_private_and_no_vendor(self):
        for header in ('"ops/core/op.h"', "<fmt/format.h>", "<cudnn.h>"):
            self.assertEqual(count("ops/include/sluice/a.h", header), 1, header)
        self.assertEqual(count("ops/include/sluice/a.h", "<string_view>"), 0)

    def test_the_core_uses_no_operator_family(self):
        for header in ('"ops/matmul/matmul.h"', "<sluice/ops/movement.h>", "<sluice/ops.h>"):
            self.assertEqual(count("ops/core/a.cpp", header), 1, header)
            self.assertEqual(count("ops/kernel/a.h", header), 1, header)
            self.assertEqual(count("ops/loss/a.cpp", header), 0, header)
        self.assertEqual(count("ops/core/a.cpp", '"ops/kernel/kernel.h"'), 0)

    def test_a_folder_holds_at_most_30_sources(self):
        names = [f"{number}.cpp" for number in range(30)]
        self.assertEqual(list(crowding(Path("ops"), [*names, "meson.build"])), [])
        self.assertEqual(len(list(crowding(Path("ops"), [*names, "one_more.h"]))), 1)

    def test_a_sample_uses_only_public_headers(self):
        self.assertEqual(count("samples/a.cpp", '"io/file.h"'), 1)
        self.assertEqual(count("samples/a.cpp", "<sluice/io.h>"), 0)


if __name__ == "__main__":
    unittest.main()
