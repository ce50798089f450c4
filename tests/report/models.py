"""The models that the report trains. Each gets every part: to add one, add it to MODELS."""

from typing import NamedTuple


class Model(NamedTuple):
    name: str
    # A program in samples/ with its flags, which trains on made-up data.
    program: str
    # The script in tests/bench that trains it in PyTorch, and takes the flags of torch_resnet.py.
    peer: str
    # The program's flags for a step that is small enough for compute-sanitizer.
    small: str
    # What a step is with the program's default flags, for the reader of the report.
    step: str
    # The peer's flags for each layout that may be its fastest. torch.compile gets the first.
    layouts: tuple[str, ...] = ("--layout=nhwc", "--layout=nchw")
    # Enough for about a second of training.
    gpu_steps: int = 200
    on_cpu: bool = True
    dtypes: tuple[str, ...] = ("bfloat16", "float32")


MODELS = [
    Model(
        "ResNet-110",
        "train_cifar10 --benchmark=1",
        "torch_resnet.py",
        "--num-layers=14 --batch-size=16",
        "batches of 128 made-up 28x28 images",
    ),
    Model(
        "Inception",
        "train_imagenet --benchmark=1 --network=inception-bn --batch-size=32",
        "torch_inception.py",
        "--batch-size=2 --image-shape=3,64,64",
        "batches of 32 made-up 224x224 images",
        layouts=("--layout=nhwc",),
        gpu_steps=120,
        on_cpu=False,
    ),
    Model(
        "GPT-2",
        "train_gpt --made-up=50257 --num-layers=12 --num-embed=768 --num-heads=12 --seq-len=1024 --write=0",
        "torch_gpt2.py",
        "--num-layers=1 --batch-size=2 --seq-len=160",
        "batches of 16 made-up sequences of 1,024 tokens",
        layouts=("--layout=nchw",),
        gpu_steps=60,
        on_cpu=False,
        dtypes=("bfloat16",),
    ),
]
