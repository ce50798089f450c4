#!/usr/bin/env python3
"""conformance_test.py ONNX_TESTS: runs the cases of single nodes that come with ONNX's Python package.

Sluice may refuse a case when it loads it, but one that it loads must give ONNX's result.
"""

import sys
import tempfile
import warnings
from pathlib import Path

from exchange import require_peer, run_tests, save_run

require_peer("onnx", "onnx")

import onnx  # noqa: E402
from onnx import TensorProto, numpy_helper  # noqa: E402
from onnx.backend.test.case.node import collect_testcases  # noqa: E402

WIDENED = "int8", "int16", "uint16", "uint32", "uint64"
TYPES = {
    getattr(TensorProto, name.upper())
    for name in ["float", "double", "float16", "int32", "int64", "uint8", "bool", *WIDENED]
}
LEFT_OUT = (
    # Their results are random.
    "test_bernoulli",
    "test_training_dropout",
    # Its result was typed in with four decimals.
    "test_averagepool_2d_ceil_last_window_starts_on_pad",
    # These are refused when they run, as the fault shows only in their inputs.
    "test_maxunpool_export_4d",
    "test_maxunpool_export_with_output_shape",
    # It aligns the corners of a fractional size, where PyTorch and Sluice round the size first.
    "test_resize_downsample_scales_linear_align_corners",
)


def has_our_types(case):
    graph = case.model.graph
    return all(each.type.tensor_type.elem_type in TYPES for each in [*graph.input, *graph.output])


def arrays_of(values):
    return [numpy_helper.to_array(each) if isinstance(each, TensorProto) else each for each in values]


def main(program):
    with warnings.catch_warnings(action="ignore"):  # some cases overflow on purpose
        every = collect_testcases(None)
    cases = [case for case in every if not case.name.startswith(LEFT_OUT) and has_our_types(case)]
    with tempfile.TemporaryDirectory() as folder:
        for case in cases:
            model = Path(folder, f"{case.name}.onnx")
            onnx.save(case.model, model)
            save_run(model, 0, *map(arrays_of, case.data_sets[0]))
        refusals = run_tests(program, "[from_peer]", folder)
    unclear = [each for each in refusals if "Sluice cannot run" not in each and "older than" not in each]
    passed = len(cases) - len(refusals)
    print(
        *unclear,
        f"{passed} of ONNX {onnx.__version__}'s cases pass, and {len(refusals)} are refused",
        sep="\n",
    )
    return 1 if unclear or passed < 1700 else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
