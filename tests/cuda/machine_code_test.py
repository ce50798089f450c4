#!/usr/bin/env python3
"""machine_code_test.py ARCHIVE ARCHITECTURE: reads what nvcc made of the kernels of a training step."""

import os
import re
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

# Some toolkits come without it, so `./run lint` installs one.
CUOBJDUMP = shutil.which(
    "cuobjdump", path=f"{os.environ['PATH']}:{Path(__file__).parents[2]}/.cache/lint/bin"
)

WIDE_FOLDS = [
    *(
        f"Fold<{way}<{lanes}>"
        for way in ("NormalizeBatch", "NormalizeBatchBackward")
        for lanes in ("4,float", "8,BFloat16", "8,Float16")
    ),
    *(f"Fold<{name}<4>" for name in ("Softmax", "Standardize", "RowGradient", "SoftmaxLoss")),
    "Fold<ColumnSums>",
    "Fold<SumSquares>",
    "Fold<Total<float,false>",
]
WIDE_MAPS = [
    "ForEach<MapCommon<8>",
    "ForEach<MapCommon<4>",
    "Together<ForEach<Convert>>",
    "Together<ForEach<StepWeights>>",
    "Together<ForEach<StepAdam>>",
]


def dump(*options):
    environment = os.environ | {"PATH": f"{Path(CUOBJDUMP).parent}:{os.environ['PATH']}"}
    command = [CUOBJDUMP, "-arch", f"sm_{sys.argv[2]}", *options, sys.argv[1]]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout


def by_kernel(text):
    """Cuts a dump at each kernel's name, which it gives as written in the source."""
    _, *parts = re.split(r"Function ?:? (\w+):?", text)
    names = subprocess.run(["c++filt", *parts[::2]], capture_output=True, text=True, check=True).stdout
    return dict(zip(re.sub(r"sluice::detail::(cuda::)?| ", "", names).splitlines(), parts[1::2], strict=True))


def find(kernels, program):
    (found,) = [text for name, text in kernels.items() if f"<{program}" in name]
    return found


class MachineCode(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        usage = dump("-res-usage")
        cls.usage = by_kernel(usage)
        symbols = dict(zip(cls.usage, re.findall(r"Function (\w+):", usage), strict=True))
        wanted = [find(symbols, program) for program in (*WIDE_FOLDS, *WIDE_MAPS)]
        cls.code = by_kernel(dump("-sass", "-fun", ",".join(wanted)))

    def test_no_register_is_spilled(self):
        for program in *WIDE_FOLDS, *WIDE_MAPS:
            with self.subTest(program):
                self.assertRegex(find(self.usage, program), r"STACK:0 .*LOCAL:0 ")
                self.assertIsNone(re.search(r"\b(LDL|STL)\b", find(self.code, program)))

    def test_loads_are_16_bytes_wide(self):
        for program in *WIDE_FOLDS, *WIDE_MAPS:
            with self.subTest(program):
                self.assertIsNotNone(re.search(r"\bLDG\.E\.128", find(self.code, program)))

    def test_batch_norm_moves_no_16_bit_element_alone(self):
        for program in [each for each in WIDE_FOLDS if "<8," in each]:
            with self.subTest(program):
                self.assertIsNone(re.search(r"\b(LDG|STG)\.E\.[US]16", find(self.code, program)))

    def test_folds_merge_by_shuffles(self):
        for program in WIDE_FOLDS:
            with self.subTest(program):
                self.assertIsNotNone(re.search(r"\bSHFL\.DOWN", find(self.code, program)))


if __name__ == "__main__":
    if CUOBJDUMP is None:
        print("skipped: cuobjdump is not installed")
        sys.exit(77)
    unittest.main(argv=sys.argv[:1])
