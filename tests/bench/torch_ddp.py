#!/usr/bin/env python3
"""torch_ddp.py ROUNDS: the forms of overlap_step.cpp in PyTorch, over Gloo. See distributed.py."""

import json
import statistics
import sys
import time
from functools import partial

import torch
import torch.distributed as dist
from torch import nn
from torch_resnet import resnet

BATCH = 128


def make_step(wrap=lambda net: net, before_update=lambda net: None):
    net = wrap(resnet(110).to(memory_format=torch.channels_last))
    sgd = torch.optim.SGD(net.parameters(), lr=0.05, momentum=0.9, weight_decay=1e-4, fused=True)
    images = torch.randn(BATCH, 3, 28, 28).contiguous(memory_format=torch.channels_last)
    labels = torch.randint(10, (BATCH,))

    def step():
        sgd.zero_grad()
        nn.functional.cross_entropy(net(images), labels).backward()
        before_update(net)
        sgd.step()

    return step


def average_at_once(net):
    gradients = [each.grad for each in net.parameters()]
    flat = torch.cat([each.reshape(-1) for each in gradients]) / dist.get_world_size()
    dist.all_reduce(flat)
    for gradient, part in zip(gradients, flat.split([each.numel() for each in gradients]), strict=True):
        gradient.copy_(part.view(gradient.shape))


def main():
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    ddp = partial(nn.parallel.DistributedDataParallel, broadcast_buffers=False, gradient_as_bucket_view=True)
    gradients = torch.zeros(sum(each.numel() for each in resnet(110).parameters()))
    forms = {
        "alone": make_step(),
        "communication": partial(dist.all_reduce, gradients),
        "without_overlap": make_step(before_update=average_at_once),
        "with_overlap": make_step(ddp),
        "with_small_buckets": make_step(partial(ddp, bucket_cap_mb=0.5)),
    }
    seconds = {name: [] for name in forms}
    warm_up = 2  # DDP forms its buckets in its second step
    for _ in range(warm_up + int(sys.argv[1])):
        for name, form in forms.items():
            dist.barrier()
            start = time.perf_counter()
            form()
            dist.barrier()
            seconds[name].append(time.perf_counter() - start)
    if dist.get_rank() == 0:
        print(json.dumps({name: statistics.median(times[warm_up:]) for name, times in seconds.items()}))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
