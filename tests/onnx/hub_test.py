#!/usr/bin/env python3
"""hub_test.py ONNX_TESTS [--all]: the models of hub_models.py give ONNX Runtime's results at several sizes.

Without --all it takes only the files that the hub has.
With it, distilgpt2 is also fine-tuned and exported again.
"""

import os
import sys
import tempfile
from pathlib import Path

from exchange import SKIPPED, require_peer, run_tests

EXPORTS = "--all" in sys.argv
require_peer(*(("torchvision", "transformers") if EXPORTS else ("onnx", "huggingface_hub")))

import hub_models  # noqa: E402
import numpy as np  # noqa: E402
import onnxruntime  # noqa: E402

STORE = Path(__file__).resolve().parents[2] / ".cache/hub-onnx"
# A last bit can change an 8-bit code, and each later layer then rounds differently.
TOLERANCES = {"minilm_int8": 0.1}


def check(program, name):
    with tempfile.TemporaryDirectory(dir=STORE) as folder:
        for file in STORE.glob(f"{name}.onnx*"):
            prefix = "test_" if name == "piper" else ""  # its shapes depend on values
            Path(folder, prefix + file.name).hardlink_to(file)
        os.environ["SLUICE_ONNX_TOLERANCE"] = str(TOLERANCES.get(name, 1e-3))
        assert not run_tests(program, "[from_peer]", folder)
    print(f"{name} gives ONNX Runtime's results", flush=True)


def check_fine_tuning(program):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SLUICE_ONNX_LANGUAGE_MODEL"] = str(STORE / "distilgpt2.onnx")
        run_tests(program, "[fine_tuned]", folder)
        session = onnxruntime.InferenceSession(f"{folder}/tuned.onnx")
        for index in range(2):
            run = np.load(f"{folder}/tuned.onnx.{index}.npz")
            (logits,) = session.run(
                None, {each.name: run[f"input{i}"] for i, each in enumerate(session.get_inputs())}
            )
            np.testing.assert_allclose(logits, run["output2"], atol=1e-4 * np.abs(logits).max())
    print("ONNX Runtime gives the results of the fine-tuned distilgpt2")


def main(program):
    STORE.mkdir(parents=True, exist_ok=True)
    for name, (_, source, *_) in hub_models.MODELS.items():
        if not EXPORTS and not source.endswith(".onnx"):
            continue
        try:
            hub_models.write(name, STORE)
        except OSError as error:
            print(f"skipped: the hub did not give {name}: {error}")
            return SKIPPED
        check(program, name)
    if EXPORTS:
        check_fine_tuning(program)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
