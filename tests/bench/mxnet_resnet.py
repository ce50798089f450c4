#!/usr/bin/env python3
"""Times the training step of torch_resnet.py's networks in MXNet 1.9.1. Prints one JSON line."""

import argparse
import json
import statistics
import time

import mxnet as mx


def activated(x):
    return mx.sym.Activation(mx.sym.BatchNorm(x, eps=2e-5, fix_gamma=False), act_type="relu")


def conv(x, filters, window, stride=1):
    sizes = {"kernel": (window,) * 2, "stride": (stride,) * 2, "pad": (window // 2,) * 2}
    return mx.sym.Convolution(x, num_filter=filters, no_bias=True, **sizes)


def resnet(layers):
    x = mx.sym.BatchNorm(mx.sym.var("data"), eps=2e-5, fix_gamma=True)
    if layers == 18:
        widths, units = [64, 128, 256, 512], 2
        x = mx.sym.Pooling(activated(conv(x, 64, 7, 2)), kernel=(3, 3), stride=(2, 2), pad=(1, 1))
    else:
        widths, units = [16, 32, 64], (layers - 2) // 6
        x = conv(x, 16, 3)
    for filters in widths:
        for index in range(units):
            stride = 2 if index == 0 and filters != widths[0] else 1
            active = activated(x)
            shortcut = conv(active, filters, 1, stride) if index == 0 else x
            x = conv(activated(conv(active, filters, 3, stride)), filters, 3) + shortcut
    pooled = mx.sym.Pooling(activated(x), global_pool=True, pool_type="avg")
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(pooled, num_hidden=10), name="softmax")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in (("--num-layers", 110), ("--batch-size", 128), ("--size", 28), ("--steps", 8)):
        parser.add_argument(flag, type=int, default=default)
    args = parser.parse_args()

    images = mx.nd.random.normal(shape=(args.batch_size, 3, args.size, args.size))
    labels = mx.nd.random.randint(0, 10, args.batch_size).astype("float32")
    module = mx.mod.Module(resnet(args.num_layers))
    module.bind([("data", images.shape)], [("softmax_label", labels.shape)])
    module.init_params(mx.init.Xavier())
    module.init_optimizer(optimizer_params={"learning_rate": 0.05, "momentum": 0.9, "wd": 1e-4})

    def seconds_per_step():
        begin = time.perf_counter()
        module.forward_backward(mx.io.DataBatch([images], [labels]))
        module.update()
        mx.nd.waitall()
        return time.perf_counter() - begin

    times = [seconds_per_step() for _ in range(2 + args.steps)]
    print(json.dumps({"samples_per_sec": args.batch_size / statistics.median(times[2:])}))


if __name__ == "__main__":
    main()
