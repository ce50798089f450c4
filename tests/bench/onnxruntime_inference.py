#!/usr/bin/env python3
"""Times an ONNX model in ONNX Runtime with all its graph optimisations, and prints a line of JSON."""

import argparse
import json
import statistics
import time

import numpy as np
import onnxruntime

WARM_UP_RUNS = 2
SECONDS = 2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--batch-size", type=int, default=1)
    parser.add_argument("--inputs", help="an .npz of input0, input1 and so on; random images by default")
    parser.add_argument("--threads", type=int, required=True, help="0 leaves the choice to ONNX Runtime")
    args = parser.parse_args()

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = args.threads
    session = onnxruntime.InferenceSession(args.model, options, providers=["CPUExecutionProvider"])
    if args.inputs:
        with np.load(args.inputs) as arrays:
            feed = {each.name: arrays[f"input{i}"] for i, each in enumerate(session.get_inputs())}
    else:
        (images,) = session.get_inputs()
        shape = args.batch_size, *images.shape[1:]
        feed = {images.name: np.random.default_rng(0).standard_normal(shape, dtype=np.float32)}
    for _ in range(WARM_UP_RUNS):
        session.run(None, feed)
    seconds = []
    while len(seconds) < 3 or sum(seconds) < SECONDS:
        start = time.perf_counter()
        session.run(None, feed)
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"samples_per_sec": args.batch_size / statistics.median(seconds)}))


if __name__ == "__main__":
    main()
