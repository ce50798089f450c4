"""Which parts the report has, in which order, and which of their figures it compares.

Timed parts come in order of importance, as the last ones are left out when time is short. A part's seconds
are estimates for an H100 with 16 cores.

The tests come first, side by side. Meanwhile PyTorch is imported, once, and torch.compile fills its cache.
The timed parts follow one at a time, with an unfinished import paused: Sluice's, PyTorch's, torch.compile's,
and last those that only explain a figure. They start from an empty SLUICE_CACHE_DIR, so every trial and every
timed choice is made afresh, on an idle GPU. In the time to an accuracy, only Sluice's includes reading the
images. To add a model, add it to models.py.
"""

import shlex
import shutil
from functools import partial
from itertools import pairwise

import machine
import parts
from models import MODELS
from results import Comparison
from runtime import read_tests
from schedule import Part

GROUPS = "tests", "sanitizer", "nccl", "gpu", "kernels", "cpu", "accuracy", "compile"
# The first shows whether a cooperative launch pays beside a second stream. The second gives a figure even if
# Sluice's own fast kernels crash.
DISABLED_PATHS = "cooperative", "shuffles,cub"


def on_cores(count):
    return f"on {count} core{'s' * (count > 1)}"


class Agenda:
    def __init__(self, root, gpus, groups, data, scratch):
        self.root, self.groups, self.scratch = root, groups, scratch
        self.no_gpu = None if gpus else "there is no GPU"
        self.first = Part("machine", 0, lambda job: machine.describe(gpus))
        # Untimed: the tests and the sanitizer share the GPU, and NCCL's ranks then have it.
        self.checks, self.nccl, self.background = [], [], []
        # Timed. PyTorch's parts come after Sluice's, which gives its import the most time.
        self.ours, self.peers, self.compiled, self.extras = [], [], [], []
        self.comparisons, self.conditions = [], []

        probe = partial(parts.probe, root / "build/tests/report/gpu_probe")
        self.ours.append(Part("GPU and libraries", 6, probe, self.no_gpu))
        self.add_tests()
        for model in MODELS:
            self.add_sanitizer(model)
            for dtype in model.dtypes:
                self.add_gpu_training(model, dtype)
        for model in MODELS:
            self.add_cpu_training(model)
        self.add_accuracy(data)
        for model in MODELS:
            for dtype in model.dtypes:
                self.add_profiles(model, dtype)

    def timed(self):
        peers = [*self.peers, *self.compiled]
        wanted = any(not part.obstacle for part in peers)
        importing = [Part("PyTorch", 5, parts.import_torch, is_peer=True)] * wanted
        return [*self.ours, *importing, *peers, *self.extras]

    def names(self):
        return [part.name for part in (self.first, *self.checks, *self.nccl, *self.background, *self.timed())]

    def add(self, group, place, name, seconds, work, obstacle=None, is_peer=False):
        if group in self.groups:
            place.append(Part(name, seconds, work, obstacle, is_peer))
        return name

    def sample(self, words, *flags):
        program, *own_flags = shlex.split(words)
        return [self.root / "build/samples" / program, *own_flags, *flags]

    def peer(self, words, *flags):
        script, *own_flags = shlex.split(" ".join([words, *flags]))
        return [self.root / "tests/bench" / script, *own_flags]

    def add_tests(self):
        build = self.root / "build"
        for test in read_tests(self.root):
            name, command, work = test["name"], test["command"], partial(parts.run_test, test, build)
            if name == "parallel_nccl":
                self.add("nccl", self.nccl, "two NCCL ranks", 30, work, self.no_gpu)
                work = partial(parts.time_collectives, test, build)
                self.add("nccl", self.extras, "NCCL's collectives", 12, work, self.no_gpu)
            elif ("--device", "gpu") in pairwise(command) or name == "custom_op_cuda":
                absent = None if shutil.which(command[0]) else "the bundle leaves its program out"
                self.add("tests", self.checks, f"test {name}", 100, work, self.no_gpu or absent)
        if not self.nccl:
            obstacle = self.no_gpu or "Sluice was built without MPI"
            self.add("nccl", self.nccl, "two NCCL ranks", 0, None, obstacle)

    def add_sanitizer(self, model):
        sanitizer = machine.find_sanitizer()
        obstacle = self.no_gpu or (None if sanitizer else "compute-sanitizer is not installed")
        runs = [(parts.MEMCHECK, dtype) for dtype in model.dtypes]
        for tool, dtype in *runs, (parts.RACECHECK, model.dtypes[0]), (parts.SYNCCHECK, model.dtypes[0]):
            training = self.sample(f"{model.program} {model.small}", "--gpus=0", f"--dtype={dtype}")
            name = f"compute-sanitizer {tool[0].removeprefix('--tool=')}, {model.name}, {dtype}"
            work = partial(parts.sanitize, sanitizer, tool, training)
            self.add("sanitizer", self.checks, name, 60, work, obstacle)

    def add_gpu_training(self, model, dtype):
        title = f"{model.name}, {dtype}"
        training = self.sample(model.program, "--gpus=0", f"--dtype={dtype}")
        # Most of its time goes to choosing cuDNN's engines, and to trials.
        self.add("gpu", self.ours, title, 20, partial(parts.train, training, model.gpu_steps), self.no_gpu)
        peer = partial(self.peer, model.peer, f"--device=cuda --dtype={dtype} --cuda-graph")
        peers = {}
        for layout in model.layouts:
            label = f"PyTorch {layout} --cuda-graph"
            work = partial(parts.train_in_torch, peer(layout), None)
            peers[self.add("gpu", self.peers, f"{title}, {label}", 8, work, self.no_gpu, True)] = label

        # Compiling takes minutes, so it is done beside the tests, and the timed run finds it in the cache.
        command = peer(model.layouts[0], "--compile")
        name, work = f"{title}, torch.compile's first run", partial(parts.precompile, command)
        self.add("compile", self.background, name, 120, work, self.no_gpu, True)
        label = f"PyTorch {model.layouts[0]} --cuda-graph --compile"
        work = partial(parts.train_compiled, command, self.scratch / "inductor")
        peers[self.add("compile", self.compiled, f"{title}, {label}", 20, work, self.no_gpu, True)] = label
        self.comparisons.append(Comparison(f"{title}, on the GPU", title, peers))

    def add_profiles(self, model, dtype):
        title = f"{model.name}, {dtype}"
        training = self.sample(model.program, "--gpus=0", f"--dtype={dtype}")
        tracer = self.root / "build/tests/report/libkernel_tracer.so"
        obstacle = self.no_gpu or (None if tracer.exists() else "Sluice was built without CUPTI")
        work = partial(parts.time_kernels, tracer, training)
        self.add("kernels", self.ours, f"{title}, time per kernel", 6, work, obstacle)
        work = partial(parts.time_operators, training)
        self.add("kernels", self.ours, f"{title}, time per operator", 5, work, self.no_gpu)
        for paths in DISABLED_PATHS:
            label, steps = f"without {paths}", model.gpu_steps // 4
            work = partial(parts.train, training, steps, environment={"SLUICE_DISABLE_FAST_PATHS": paths})
            name = self.add("gpu", self.extras, f"{title}, {label}", 6, work, self.no_gpu)
            self.comparisons.append(Comparison(f"{title}, on the GPU", title, {name: label}))

    def add_cpu_training(self, model):
        if not model.on_cpu or "cpu" not in self.groups:
            return
        self.conditions.append(
            f"On the CPU, {model.name} trains in float32 on {model.step}. Each figure is from one run of a "
            "few steps after a warm-up, pinned to its cores, which are physical ones where possible."
        )
        for count, cores in reversed(machine.core_sets(machine.cores_by_sibling()).items()):
            title = f"{model.name} {on_cores(count)}"
            work = partial(parts.train, self.sample(model.program), min(4 * count, 64), cores=cores)
            self.add("cpu", self.ours, title, 6, work)
            peers, seconds = {}, 12 if count == 1 else 8
            for layout in model.layouts:
                command = self.peer(model.peer, layout, f"--threads={count} --steps={min(2 + count, 12)}")
                work, label = partial(parts.train_in_torch, command, cores), f"PyTorch {layout}"
                peers[self.add("cpu", self.peers, f"{title}, {label}", seconds, work, None, True)] = label
            self.comparisons.append(Comparison(title, title, peers))
            if count > 1:
                single = {f"{model.name} {on_cores(1)}": f"Sluice {on_cores(1)}"}
                self.comparisons.append(Comparison(title, title, single))

    def add_accuracy(self, archive):
        obstacle = self.no_gpu or (None if archive else "neither --cifar nor SLUICE_TEST_DATA gives CIFAR-10")
        data = self.scratch / "cifar10"
        work = partial(parts.unpack, archive, self.root / "build/tests/bench/decode_images", data)
        self.add("accuracy", self.background, "unpacking CIFAR-10", 30, work, obstacle)
        title = f"CIFAR-10 to {parts.TARGET_ACCURACY}, bfloat16"
        ours = self.sample("train_cifar10 --recipe=fast --gpus=0 --dtype=bfloat16")
        theirs = self.peer("torch_cifar_fast.py --device=cuda --dtype=bfloat16")
        self.add("accuracy", self.ours, title, 20, partial(parts.run_recipe, ours, data), obstacle)
        work = partial(parts.run_recipe_in_torch, theirs, data)
        peer = self.add("accuracy", self.peers, f"{title}, PyTorch", 30, work, obstacle, True)
        self.comparisons.append(Comparison(title, title, {peer: "PyTorch"}, figure="seconds", unit="s"))
