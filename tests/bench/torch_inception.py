#!/usr/bin/env python3
"""Times a training step of `--network inception-bn` in PyTorch. It takes the flags of torch_resnet.py."""

import torch
from torch import nn
from torch_resnet import main

# A block has the filters of its 1x1 branch, of its two deeper branches, and of its pooled branch.
# A block without the first and the last halves the images.
BLOCKS = [
    (64, (64, 64), (64, 96), 32),
    (64, (64, 96), (64, 96), 64),
    (0, (128, 160), (64, 96), 0),
    (224, (64, 96), (96, 128), 128),
    (192, (96, 128), (96, 128), 128),
    (160, (128, 160), (128, 160), 128),
    (96, (128, 192), (160, 192), 128),
    (0, (128, 192), (192, 256), 0),
    (352, (192, 320), (160, 224), 128),
    (352, (192, 320), (192, 224), 128),
]


def unit(inputs, filters, window, stride=1):
    convolution = nn.Conv2d(inputs, filters, window, stride, window // 2)
    return nn.Sequential(convolution, nn.BatchNorm2d(filters), nn.ReLU(inplace=True))


class Mixed(nn.ModuleList):
    def __init__(self, inputs, block, pool):
        single, once, twice, pooled = block
        stride = 1 if single else 2
        super().__init__([unit(inputs, single, 1)] if single else [])
        self.append(nn.Sequential(unit(inputs, once[0], 1), unit(*once, 3, stride)))
        self.append(
            nn.Sequential(unit(inputs, twice[0], 1), unit(*twice, 3), unit(twice[1], twice[1], 3, stride))
        )
        self.append(
            nn.Sequential(pool(3, 1, 1), unit(inputs, pooled, 1)) if pooled else nn.MaxPool2d(3, 2, 1)
        )
        self.outputs = single + once[1] + twice[1] + (pooled or inputs)

    def forward(self, x):
        return torch.cat([branch(x) for branch in self], 1)


def inception(_layers):
    body = [unit(3, 64, 7, 2), nn.MaxPool2d(3, 2), unit(64, 64, 1), unit(64, 192, 3), nn.MaxPool2d(3, 2)]
    channels = 192
    for block in BLOCKS:
        body.append(Mixed(channels, block, nn.MaxPool2d if block is BLOCKS[-1] else nn.AvgPool2d))
        channels = body[-1].outputs
    return nn.Sequential(*body, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))


if __name__ == "__main__":
    main(inception, batch_size=32, size=224)
