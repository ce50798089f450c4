#!/usr/bin/env python3
"""Times Sluice and its peers in turn, and prints the ratios of the medians. Run it as ./run bench."""

import argparse
import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from growth import growth
from language import decoding, finetuning
from measuring import (
    HEADER,
    TUNED_MALLOC,
    best,
    from_json,
    from_log,
    logging_flags,
    lone_row,
    row,
    run,
    take_turns,
    timed,
)
from model_files import onnx
from speed import branches, fusion, lstm, operators, shapes, sparse, transformer
from splits import splits

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PEERS = ROOT / ".cache/torch"
PEER_FOLDERS = f"-I{PEERS}/include", f"-L{PEERS}/lib", f"-Wl,-rpath,{PEERS}/lib"
LIBTORCH = f"-I{PEERS}/include/torch/csrc/api/include", "-ltorch", "-ltorch_cpu", "-lc10"
CORES = len(os.sched_getaffinity(0))
SPEED = "samples/s"
NO_CIFAR = "not measured: SLUICE_TEST_DATA does not hold CIFAR-10"


def sluice_training(args, *flags, steps=4, data=("--benchmark=1",)):
    return from_log([args.build / "samples/train_cifar10", *data, *logging_flags(steps), *flags])


def peer_training(python, script, *flags):
    return from_json("samples_per_sec", [python, HERE / script, "--steps=4", *flags], TUNED_MALLOC)


def cpu_peers(args, *flags):
    peers = {
        f"PyTorch {layout}": peer_training(args.python, "torch_resnet.py", f"--layout={layout}", *flags)
        for layout in ("nhwc", "nchw")
    }
    return peers | {"MXNet": peer_training(args.mxnet_python, "mxnet_resnet.py", *flags)}


def loader_peer():
    return [ROOT / ".cache/torchvision/bin/python", HERE / "torch_loader.py"]


def images_and_records(args):
    """Makes them at the first call."""
    images, records = args.images or args.scratch / "images", args.scratch / "train.rec"
    if not records.exists():
        if args.images is None:
            run([*loader_peer(), images, "--make"])
        run([args.build / "samples/im2rec", images, records])
    return images, records


def resnet110(args):
    reading = f"--data-train={images_and_records(args)[1]}", "--data-val="
    ours = {
        "compiled": sluice_training(args),
        "records": sluice_training(args, data=reading),
        "eager": sluice_training(args, "--eager"),
        "budget": sluice_training(args, "--memory-budget=256M"),
    }
    results = take_turns(cpu_peers(args) | ours, args.rounds)
    torch, mxnet = best(results, "PyTorch"), results["MXNet"]
    compiled, records, eager, budget = (results[name] for name in ours)
    yield row("ResNet-110, batch 128, compiled", compiled.figure, torch.figure, SPEED, "PyTorch")
    yield row("The same", compiled.figure, mxnet.figure, SPEED, "MXNet")
    yield row("The same, eager", eager.figure, torch.figure, SPEED, "PyTorch")
    yield row("The same, reading records", records.figure, compiled.figure, SPEED, "from memory")
    yield row("Its peak resident memory", compiled.peak_mib, torch.peak_mib, "MiB", "PyTorch")
    yield row("With `--memory-budget 256M`", budget.peak_mib, torch.peak_mib, "MiB", "PyTorch")
    yield row("Its speed then", budget.figure, compiled.figure, SPEED, "with no budget")


def resnet18(args):
    sizes = "--num-layers=18", "--batch-size=32"
    ours = sluice_training(args, *sizes, "--image-shape=3,224,224", "--lr=0.005")
    results = take_turns(cpu_peers(args, *sizes, "--size=224") | {"Sluice": ours}, args.rounds)
    speed = results["Sluice"].figure
    yield row("ResNet-18, 224x224, batch 32", speed, best(results, "PyTorch").figure, SPEED, "PyTorch")
    yield row("The same", speed, results["MXNet"].figure, SPEED, "MXNet")


def mobilenet(args):
    peer = [ROOT / ".cache/torchvision/bin/python", HERE / "torch_models.py", "mobilenet"]
    contestants = {
        f"PyTorch {layout}": from_json("samples_per_sec", [*peer, f"--layout={layout}"], TUNED_MALLOC)
        for layout in ("nhwc", "nchw")
    }
    network = "--network=mobilenet_v3_small", "--image-shape=3,224,224", "--num-classes=1000"
    contestants["Sluice"] = sluice_training(args, *network, "--batch-size=32", "--lr=0.01", steps=8)
    results = take_turns(contestants, args.rounds)
    ours, theirs = results["Sluice"].figure, best(results, "PyTorch").figure
    yield row("MobileNetV3-small, 224x224, batch 32", ours, theirs, SPEED, "PyTorch")


def inference(args):
    program = args.build / "tests/bench/inference"
    peer = [ROOT / ".cache/onnx/bin/python", HERE / "onnxruntime_inference.py"]
    for network, title in ("resnet_v1", "ResNet-50"), ("resnet", "Pre-activation ResNet-50"):
        exported = args.scratch / f"{network}.onnx"
        run([program, "export", network, exported])
        for batch in 1, 32:
            contestants = {
                f"ONNX Runtime, threads {threads}": from_json(
                    "samples_per_sec", [*peer, exported, f"--batch-size={batch}", f"--threads={threads}"]
                )
                for threads in (0, CORES)
            }
            for kind in "float32", "int8":
                contestants[kind] = from_json("samples_per_sec", [program, kind, network, batch])
            results = take_turns(contestants, args.rounds)
            ours, theirs = results["float32"].figure, best(results, "ONNX Runtime").figure
            yield row(f"{title} inference, batch {batch}", ours, theirs, SPEED, "ONNX Runtime")
            yield row("The same in int8", results["int8"].figure, ours, SPEED, "in float32")
    yield int8_accuracy(program)


def int8_accuracy(program):
    work = "CIFAR-10 ResNet-20 in int8, accuracy"
    data = Path(os.environ.get("SLUICE_TEST_DATA", "/nonexistent"))
    model, archive = data / "mxnet/cifar/cifar_resnet20_v1", data / "cifar10-jpeg.tar.xz"
    if not archive.exists():
        return lone_row(work, NO_CIFAR)
    with tempfile.TemporaryDirectory() as folder:
        shutil.unpack_archive(archive, folder, filter="data")
        output, _ = run([program, "accuracy", model, Path(folder) / "cifar10"])
    scores = json.loads(output.splitlines()[-1])
    ours, theirs = 100 * scores["int8"], 100 * scores["float32"]
    return f"| {work} | {ours:.2f}% | {theirs:.2f}%, in float32 | {ours - theirs:+.2f} points |"


def overhead(args, what):
    return from_json("seconds", [args.build / "tests/bench/overhead", what])


def compiler_command(source, program, *flags):
    return [
        os.environ.get("CXX", "c++"),
        "-std=c++20",
        "-O2",
        "-DNDEBUG",
        "-pthread",
        source,
        "-o",
        program,
        *flags,
    ]


def compile_peer(name, *flags):
    source, program = HERE / f"{name}.cpp", PEERS / "bin" / name
    if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
        run(compiler_command(source, program, *PEER_FOLDERS, *flags))
    return program


def compiling(args):
    ours = shlex.split(run(["pkg-config", "--cflags", "--libs", "sluice"])[0])
    programs = {
        "Sluice": (ROOT / "samples/api/train.cpp", ours),
        "libtorch": (HERE / "libtorch_overhead.cpp", [*PEER_FOLDERS, *LIBTORCH]),
    }
    contestants = {
        name: timed(compiler_command(source, args.scratch / "program", *flags), {"CCACHE_DISABLE": "1"})
        for name, (source, flags) in programs.items()
    }
    sluice, torch = take_turns(contestants, args.rounds).values()
    yield row("Compiling a training program of one file", sluice.figure, torch.figure, "s", "libtorch")


def eager(args):
    program = compile_peer("libtorch_overhead", *LIBTORCH)
    contestants = {what: overhead(args, what) for what in ("addition", "eager", "compiled", "traced_once")}
    contestants["libtorch addition"] = from_json("seconds", [program, "addition"])
    for threads in sorted({1, CORES}):
        settings = TUNED_MALLOC | {"OMP_NUM_THREADS": str(threads)}
        contestants[f"libtorch step, {threads} thread(s)"] = from_json("seconds", [program, "step"], settings)
    results = take_turns(contestants, 3 * args.rounds)
    ours, theirs = 1e9 * results["addition"].figure, 1e9 * results["libtorch addition"].figure
    yield row("Eager addition of 16 floats", ours, theirs, "ns", "libtorch")
    step = 1e6 * best(results, "libtorch step", min).figure
    yield row("Step of a small perceptron, eager", 1e6 * results["eager"].figure, step, "µs", "libtorch")
    yield row("The same, compiled", 1e6 * results["compiled"].figure, step, "µs", "libtorch")
    yield row("With `trace_once`", 1e6 * results["traced_once"].figure, step, "µs", "libtorch")


def indexing(args):
    program = compile_peer("libtorch_overhead", *LIBTORCH)
    contestants = {what: overhead(args, what) for what in ("table", "cache", "compiled_cache")}
    contestants |= {f"libtorch {what}": from_json("seconds", [program, what]) for what in ("table", "cache")}
    times = {name: 1e6 * result.figure for name, result in take_turns(contestants, args.rounds).items()}
    for work, ours, theirs in (
        ("Writing 8,192 rows of a table of two million", "table", "table"),
        ("Writing one position of a cache", "cache", "cache"),
        ("The same, compiled", "compiled_cache", "cache"),
    ):
        yield row(work, times[ours], times[f"libtorch {theirs}"], "µs", "libtorch")


def engine(args):
    peer = from_json("seconds", [compile_peer("taskflow_overhead")])
    ours, theirs = take_turns({"Sluice": overhead(args, "task"), "Taskflow": peer}, 3 * args.rounds).values()
    if ours.output.splitlines()[0] != theirs.output.splitlines()[0]:
        sys.exit("Sluice's tasks and Taskflow's came to different results")
    yield row("Engine cost per task, 2 workers", 1e9 * ours.figure, 1e9 * theirs.figure, "ns", "Taskflow")


def planning(args):
    results = take_turns(
        {what: overhead(args, what) for what in ("plan110", "plan1202", "trace110")}, 3 * args.rounds
    )
    shallow, deep, trace = (1e3 * result.figure for result in results.values())
    yield lone_row("Compiling and planning ResNet-110", f"{shallow:.1f} ms")
    yield row("The same for ResNet-1202", deep, shallow, "ms", "ResNet-110")
    yield lone_row("The trace of ResNet-110's step, at each call", f"{trace:.1f} ms")


def profiler(args):
    results = take_turns({what: overhead(args, what) for what in ("hooks", "eager")}, args.rounds)
    hooks, step = (1e6 * result.figure for result in results.values())
    yield row("The profiler's hooks when it is off", hooks, step, "µs", "their step")


def loader(args):
    images, records = images_and_records(args)
    contestants = {
        f"PyTorch, {workers} workers": from_json(
            "samples_per_sec", [*loader_peer(), images, f"--workers={workers}"], TUNED_MALLOC
        )
        for workers in (CORES, CORES + 1)
    }
    contestants["Sluice"] = from_log(
        [args.build / "samples/train_cifar10", "--test-io=1", "--num-layers=8", f"--data-train={records}"]
    )
    results = take_turns(contestants, args.rounds)
    theirs = best(results, "PyTorch").figure
    yield row("Loader alone, with augmentation", results["Sluice"].figure, theirs, SPEED, "`DataLoader`")


def cifar(args):
    """Whole runs of the fast recipe, one after the other. PyTorch takes the faster of its two layouts."""
    work = "`--recipe fast` on CIFAR-10"
    archive = Path(os.environ.get("SLUICE_TEST_DATA", "/nonexistent")) / "cifar10-jpeg.tar.xz"
    if not archive.exists():
        yield lone_row(work, NO_CIFAR)
        return
    shutil.unpack_archive(archive, args.scratch, filter="data")
    ours = [args.build / "samples/train_cifar10", "--recipe=fast"]
    peer = [args.python, HERE / "torch_cifar_fast.py"]
    for part in "train", "val":
        folder = args.scratch / "cifar10" / part
        run([args.build / "tests/bench/decode_images", folder, f"{folder}.npz"])
        ours.append(f"--data-{part}={folder}")
        peer.append(f"--data-{part}={folder}.npz")
    layouts = {
        flag: from_json("samples_per_sec", [*peer, flag, "--max-steps=4", "--data-val="], TUNED_MALLOC)
        for flag in ("--layout=nhwc", "--layout=nchw")
    }
    speeds = take_turns(layouts, 1)
    peer.append(max(speeds, key=lambda flag: speeds[flag].figure))
    contestants = {"Sluice": timed(ours), "PyTorch": from_json("seconds", peer, TUNED_MALLOC)}
    sluice, torch = take_turns(contestants, 1).values()
    yield row(f"{work}, time", sluice.figure, torch.figure, "s", "PyTorch")
    own = 100 * float(re.findall(r"Validation-accuracy=([\d.]+)", sluice.output)[-1])
    theirs = 100 * float(re.findall(r'"accuracy": ([\d.]+)', torch.output)[-1])
    yield row("Its peak resident memory", sluice.peak_mib, torch.peak_mib, "MiB", "PyTorch")
    yield f"| Its accuracy | {own:.2f}% | {theirs:.2f}%, PyTorch | {own - theirs:+.2f} points |"


def winograd(args):
    return run([args.build / "tests/bench/winograd"])[0].splitlines()


def launches(args):
    return run([args.build / "tests/bench/launches"])[0].splitlines()


def scheduling(args):
    return run([args.build / "tests/bench/scheduling"])[0].splitlines()


def soak(args):
    return run([args.build / "tests/bench/soak", 30 * 60, args.scratch])[0].splitlines()


def main():
    networks = resnet110, resnet18, mobilenet, lstm, transformer, inference
    parts = {
        part.__name__: part
        for part in (
            *networks,
            operators,
            fusion,
            branches,
            shapes,
            eager,
            indexing,
            sparse,
            engine,
            planning,
            compiling,
            profiler,
            loader,
            cifar,
        )
    }
    tables = {
        table.__name__: table
        for table in (finetuning, decoding, onnx, winograd, launches, splits, scheduling, growth, soak)
    }
    names = [*parts, *tables]
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        help=f"any of {', '.join(names)}; all but cifar, decoding, finetuning, onnx and soak by default",
    )
    parser.add_argument("--rounds", type=int, default=3, help="short benchmarks run three times as many")
    parser.add_argument("--only", default="", help="a regular expression for the rows of finetuning and onnx")
    parser.add_argument("--eager-peer", action="store_true", help="finetuning leaves out torch.compile")
    parser.add_argument("--images", type=Path, help="a folder for each class, of 32x32 images")
    parser.add_argument("--python", default=PEERS / "bin/python", help="an interpreter that has PyTorch")
    parser.add_argument("--mxnet-python", default=ROOT / ".cache/mxnet/bin/python")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    args = parser.parse_args()
    if unknown := [name for name in args.parts if name not in names]:
        parser.error(f"there is no part called {unknown[0]}; choose from {', '.join(names)}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")

    chosen = args.parts or [
        name for name in names if name not in ("cifar", "decoding", "finetuning", "onnx", "soak")
    ]
    with tempfile.TemporaryDirectory() as scratch:
        args.scratch = Path(scratch)
        rows = [line for name in chosen if name in parts for line in parts[name](args)]
        if rows:
            print(HEADER, *rows, sep="\n", flush=True)
        for name, table in tables.items():
            if name in chosen:
                print("", *table(args), sep="\n", flush=True)


if __name__ == "__main__":
    main()
