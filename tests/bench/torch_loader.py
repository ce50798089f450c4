#!/usr/bin/env python3
"""Times PyTorch's DataLoader on a folder of classes, with train_cifar10's default augmentation.

With --make it fills the folder instead, with coloured 32x32 JPEGs of the bundled images.
"""

import argparse
import gzip
import io
import json
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision import datasets, transforms

BUNDLED = Path(__file__).resolve().parents[2] / "samples/data/fashion-mnist/train-images-idx3-ubyte.gz"


def make(folder):
    grey = np.frombuffer(gzip.decompress(BUNDLED.read_bytes()), np.uint8, offset=16).reshape(-1, 28, 28)
    for index in range(len(grey)):
        path = folder / str(index % 10) / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.stack([grey[index - shift] for shift in range(3)], -1)).resize((32, 32)).save(
            path, quality=90
        )


class InMemory(torch.utils.data.Dataset):
    """The files are read beforehand, so that opening them is not held against PyTorch."""

    def __init__(self, folder, count):
        samples = datasets.ImageFolder(folder).samples
        self.samples = [
            (Path(path).read_bytes(), label) for path, label in samples[:: max(1, len(samples) // count)]
        ]
        self.transform = transforms.Compose(
            [
                transforms.RandomCrop(28, padding=4, fill=127),
                transforms.ColorJitter(brightness=0.2, saturation=0.2, hue=0.2),
                transforms.RandomHorizontalFlip(),
                transforms.ToTensor(),
                transforms.Normalize([0.485, 0.458, 0.408], [1 / 255] * 3),
            ]
        )

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        encoded, label = self.samples[index]
        return self.transform(Image.open(io.BytesIO(encoded)).convert("RGB")), label


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--make", action="store_true")
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    if args.make:
        return make(args.folder)

    batches = iter(
        torch.utils.data.DataLoader(InMemory(args.folder, 5000), 128, shuffle=True, num_workers=args.workers)
    )
    next(batches)  # the workers have started
    begin = time.perf_counter()
    samples = sum(len(labels) for _, labels in batches)
    print(json.dumps({"samples_per_sec": samples / (time.perf_counter() - begin)}))


if __name__ == "__main__":
    main()
