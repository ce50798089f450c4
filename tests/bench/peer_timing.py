"""Times a call for the PyTorch and ONNX Runtime peers, as timing.h does."""

import json
import statistics
import time


def print_seconds(call, together=1, budget=1):
    call()  # it may compile
    times = []
    while len(times) < 3 or sum(times) < budget:
        start = time.perf_counter()
        for _ in range(together):
            call()
        times.append(time.perf_counter() - start)
    print(json.dumps({"seconds": statistics.median(times) / together}))
