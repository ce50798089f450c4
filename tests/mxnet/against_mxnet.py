#!/usr/bin/env python3
"""against_mxnet.py TESTS [--zoo] [--gluon]: compares Sluice with MXNet 1.9.1, in both directions.

MXNet writes cases, and the program TESTS loads them and compares. That also saves each as Sluice would,
with networks of its own, and MXNet then runs those files. --zoo adds the larger networks, so that every
family of Gluon's model zoo is run, and all of Sluice's. --gluon adds GluonCV's detectors and GluonNLP's
BERT, whose packages must be on PYTHONPATH.

An error is the largest difference over the largest value, and must be within 1e-4, or 5e-3 for the one case
in float16. Among thousands of random scores, rounding decides the order of some. So in large detectors the
input of each selection is compared as an output, and the selection is given MXNet's values. MXNet's CPU build
cannot run channels-last convolutions, "same" pooling, or RNN with lengths or a clipped cell, so other tests
compare those with Sluice's own operators or worked values. Real files of MXNet 0.8 to 2.0 are checked if
SLUICE_TEST_DATA names their folder.
"""

import json
import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "torch"))
from interpreter import require_peer

require_peer("mxnet", "mxnet")
os.environ |= {"MXNET_SUBGRAPH_VERBOSE": "0", "MXNET_ENGINE_TYPE": "NaiveEngine", "OMP_NUM_THREADS": "1"}

import mxnet as mx  # noqa: E402
import numpy as np  # noqa: E402
from cases import describe, normal, positive  # noqa: E402
from operator_cases import all_cases  # noqa: E402

TOLERANCE = 1e-4
SMALL = ["mobilenet0.25", "mobilenetv2_0.25", "resnet18_v2", "squeezenet1.1"]
FAMILIES = [*SMALL, "alexnet", "densenet121", "inceptionv3", "resnet18_v1", "vgg11_bn"]


def write_zoo_network(name, folder):
    side = {"ince": 299, "dens": 224, "sque": 224}.get(name[:4], 64)
    images = normal(1 if side > 64 else 2, 3, side, side)
    net = mx.gluon.model_zoo.vision.get_model(name)
    net.initialize(mx.init.Xavier(factor_type="in", magnitude=4))
    net.hybridize()
    net(mx.nd.array(images))
    for key, parameter in net.collect_params().items():
        if len(parameter.shape) == 1:
            is_scale = key.endswith(("gamma", "var"))
            parameter.set_data(positive(*parameter.shape) if is_scale else 0.1 * normal(*parameter.shape))
    folder.mkdir()
    np.savez(folder / "results.npz", **{"input:data": images, "output:0": net(mx.nd.array(images)).asnumpy()})
    net.export(str(folder / "model"))
    describe(folder, name, TOLERANCE, trains=False)


def error_of_saved(folder):
    """How far MXNet's results for a pair that Sluice saved are from Sluice's, relative to the largest."""
    symbol, parameters, statistics = mx.model.load_checkpoint(str(folder / "model"), 0)
    results = np.load(folder / "results.npz")
    inputs = {
        key[6:]: mx.nd.array(value, dtype=value.dtype)
        for key, value in results.items()
        if key.startswith("input:")
    }
    run = symbol.bind(mx.cpu(), parameters | inputs, aux_states=statistics, grad_req="null")
    assert len(run.outputs) + len(inputs) == len(results)
    errors = []
    for i, output in enumerate(run.forward(is_train=False)):
        actual, expected = (
            output.asnumpy().astype(np.float64),
            np.atleast_1d(results[f"output:{i}"]).astype(np.float64),
        )
        assert actual.shape == expected.shape, f"{actual.shape} is not {expected.shape}"
        errors.append(np.abs(actual - expected).max() / max(np.abs(expected).max(), 1e-6))
    return np.max(errors)


def check_saved(folders):
    failures, worst = 0, 0
    for folder in folders:
        title = (folder / "title").read_text()
        try:
            error = error_of_saved(folder)
            assert error <= (5e-3 if "float16" in title else TOLERANCE), f"the error is {error}"
            worst = max(worst, 0 if "float16" in title else error)
        except (AssertionError, ValueError, mx.MXNetError) as failure:
            print(f"FAILED: saved {title}: {str(failure)[-300:]}")
            failures += 1
    print(
        f"MXNet ran {len(folders)} saved pairs, of which {failures} failed; the largest error is {worst:.1e}"
    )
    return failures == 0 and len(folders) > 0


def compare(tests, tag, write):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        (root / "cases").mkdir()
        write(root / "cases")
        status = subprocess.run(
            [tests, tag], env=os.environ | {"SLUICE_MXNET_CASES": scratch}, check=False
        ).returncode
        about = [json.loads(each.read_text()) for each in root.glob("cases/*/case.json")]
        if about and not any(each["saves"] for each in about):
            return status == 0
        return check_saved(sorted((root / "saved").iterdir())) and status == 0


def write_operators(root):
    for index, case in enumerate(all_cases()):
        try:
            case.write(root / f"{index:04}")
        except Exception as error:
            raise RuntimeError(f"MXNet cannot run {case.title}") from error


def main():
    tests, *flags = sys.argv[1:]
    mx.random.seed(1)
    logging.disable(logging.WARNING)  # one for each pair that has no weights
    passed = [compare(tests, "[from_mxnet],[every_operator],[to_mxnet]", write_operators)]
    for name in FAMILIES if "--zoo" in flags else SMALL:
        print(name, flush=True)
        passed.append(
            compare(tests, "[from_mxnet]", lambda root, name=name: write_zoo_network(name, root / "net"))
        )
    if "--zoo" in flags:
        passed.append(compare(tests, "[large_to_mxnet]", lambda root: None))
    if "--gluon" in flags:
        from gluon_models import MODELS, write_model

        for name in MODELS:
            print(name, flush=True)
            passed.append(
                compare(tests, "[from_mxnet]", lambda root, name=name: write_model(name, root / "net"))
            )
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
