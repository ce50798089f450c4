#!/usr/bin/env python3
"""report_test.py TRAIN_CIFAR10: the report, on a machine whose GPU, PyTorch and tools are stand-ins."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from stand_ins import HANG, PEER, ROOT, Machine

sys.path += [str(ROOT / "scripts"), str(ROOT / "tests/bench")]

import kernel_times
import machine
import results
import schedule

TRIAL = "sluice: warning: batch norm in one launch failed its trial, so the plain path is used"
CORES = len(os.sched_getaffinity(0))


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


class ReportTest(unittest.TestCase):
    def setUp(self):
        folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, folder)
        self.machine = Machine(folder, Path(sys.argv[1]).resolve())

    def report(self, *arguments, status=0, **settings):
        """Runs it, checks that it leaves nothing behind, and returns the status of each part."""
        environment = self.machine.environment | settings
        outcome = subprocess.run(
            self.machine.command(*arguments), env=environment, capture_output=True, text=True
        )
        self.assertEqual((outcome.returncode, outcome.stderr), (status, ""), outcome.stdout)
        self.assertEqual(self.survivors(), [])
        self.assertEqual(list((self.machine.folder / "tmp").iterdir()), [])
        self.output, self.records = outcome.stdout, self.machine.records()
        self.page = (self.machine.folder / "out/report.md").read_text()
        return {name: record["status"] for name, record in self.records.items()}

    def survivors(self):
        def is_alive(process):
            try:
                return ") Z " not in Path(f"/proc/{process}/stat").read_text()
            except OSError:
                return False

        return list(filter(is_alive, self.machine.numbers_in("pids") + self.machine.numbers_in("imports")))

    def test_every_part_runs_on_a_gpu_machine(self):
        self.machine.add_test("ops_gpu")
        self.machine.add_test("parallel_nccl")
        self.machine.add_cifar()
        statuses = self.report()
        self.assertEqual(set(statuses.values()), {"passed"}, self.output)
        self.assertLessEqual(
            {"test ops_gpu", "two NCCL ranks", "NCCL's collectives", "GPU and libraries"}, statuses.keys()
        )
        self.assertEqual(len(self.machine.numbers_in("imports")), 1)

        speed = self.records["ResNet-110, float32"]["figures"]["samples_per_sec"]
        best = f"400, PyTorch --layout=nhwc --cuda-graph --compile | {speed / 400:.2f} |"
        self.assertIn(best, self.output)
        self.assertIn("2 s | 8, PyTorch | 0.25", self.output)
        self.assertEqual(self.records["ResNet-110 on 1 core, PyTorch --layout=nhwc"]["figures"]["cores"], 1)
        self.assertIn("| 8.0 | 66.7% | 2 | 4.0 | conv, 132 blocks |", self.page)
        operators = self.records["ResNet-110, float32, time per operator"]["figures"]["operators"]
        self.assertTrue(any("conv2d" in operator["name"] for operator in operators))

    def test_with_no_gpu_and_no_pytorch_it_times_the_cpu(self):
        self.machine.add_test("ops_gpu")
        self.machine.script(self.machine.folder / "bin/nvidia-smi", "raise SystemExit(9)")
        self.machine.script(
            self.machine.folder / "packages/torch.py", "raise ImportError(\"No module named 'torch'\")"
        )
        statuses = self.report("--seconds=60")
        passed = [name for name, status in statuses.items() if status == "passed"]
        self.assertEqual(len(passed), 1 + len({1, CORES} | {count for count in (4, 16) if count < CORES}))
        self.assertEqual(set(statuses.values()), {"passed", "skipped"})
        self.assertRegex(self.output, r"ResNet-110 on 1 core \| [\d.e+]+ samples/s \| not measured")
        self.assertEqual(self.records["test ops_gpu"]["summary"], "there is no GPU")
        self.assertEqual(self.page.count("there is no GPU"), 1)
        self.assertEqual([name for name in statuses if name not in self.page], [])
        self.assertRegex(self.page, r"ResNet-110 on 1 core \| passed .* samples/s")
        self.assertRegex(
            self.page, r"(?s)Sluice 7\.8\.9, started on \d{4}-\d\d-\d\d .*float32 on batches of 128"
        )

    def test_each_kind_of_failure_is_named_and_stops_nothing_else(self):
        self.machine.add_test("crashes", "import os; os.kill(os.getpid(), 9)")
        self.machine.add_test("fails", "print('test cases: 3 | 2 passed | 1 failed'); raise SystemExit(42)")
        self.machine.add_test("finds_no_gpu", "raise SystemExit(77)")
        self.machine.add_test("warns", f"print({TRIAL!r})")
        self.machine.add_test("passes")
        self.machine.add_cifar()
        (self.machine.root / "build/tests/report/gpu_probe").unlink()
        statuses = self.report(
            "tests", "sanitizer", "accuracy", status=1, SANITIZER_ERRORS="2", ACCURACIES="0.88"
        )
        for name, words in {
            "test crashes": "Killed",
            "test fails": "2 passed, 1 failed",
            "test finds_no_gpu": "found none",
            "test warns": "failed its trial",
            "compute-sanitizer memcheck, ResNet-110, float32": "2 errors",
            "GPU and libraries": "No such file",
            "CIFAR-10 to 0.89, bfloat16": "0.8800",
        }.items():
            self.assertEqual(statuses[name], "failed")
            self.assertIn(words, self.records[name]["summary"])
        self.assertEqual(
            [statuses["test passes"], statuses["CIFAR-10 to 0.89, bfloat16, PyTorch"]], ["passed"] * 2
        )
        self.assertIn(TRIAL, "\n".join(self.page.splitlines()[:8]))

    def test_a_hang_is_killed_with_all_that_it_started(self):
        self.machine.script(self.machine.root / "build/tests/report/gpu_probe", HANG)
        self.machine.add_test("unused")
        start = time.monotonic()
        statuses = self.report("nccl", "--seconds=10", status=1)
        self.assertLess(time.monotonic() - start, 20)
        self.assertEqual(statuses["GPU and libraries"], "timed out")
        self.assertEqual(len(self.machine.numbers_in("pids")), 2)

    def test_a_crash_in_pytorch_costs_one_job(self):
        crash = "import os, sys\nif '--layout=nhwc' in sys.argv: os.kill(os.getpid(), 9)\n"
        self.machine.script(self.machine.root / "tests/bench/torch_resnet.py", crash + PEER)
        statuses = self.report("cpu", status=1)
        self.assertEqual(statuses["ResNet-110 on 1 core, PyTorch --layout=nhwc"], "failed")
        self.assertIn("200, PyTorch --layout=nchw (only 1 of 2 settings ran)", self.output)
        logs = (self.machine.folder / "out/logs.txt").read_text()
        self.assertRegex(logs, r"\$ taskset -c \d+ \S*python\S* .*torch_resnet\.py")
        self.assertEqual(len(self.machine.numbers_in("imports")), 1)

    def test_a_slow_import_is_paused_for_timing_and_fails_nothing(self):
        probe = self.machine.root / "build/tests/report/gpu_probe"
        states = "import os, time\ntime.sleep(1)\nfor pid in open(os.environ['IMPORTS']):\n"
        states += (
            "    print('State of the import:', open(f'/proc/{int(pid)}/stat').read().split(') ')[1][0])\n"
        )
        self.machine.script(probe, probe.read_text() + states)
        waiting = "import os, time\nwhile not os.path.exists(os.environ['IMPORTS']): time.sleep(0.05)\n"
        self.machine.script(self.machine.folder / "bin/nvidia-smi", waiting + "print('H100')")
        statuses = self.report("cpu", "--seconds=12", IMPORT_SECONDS="600")
        self.assertEqual(self.records["GPU and libraries"]["figures"]["State of the import"], "T")
        self.assertEqual({status for name, status in statuses.items() if "PyTorch" in name}, {"skipped"})

    def test_an_import_that_starts_cuda_is_left_to_the_jobs(self):
        driver = self.machine.folder / "libcuda.so.1"
        source = 'extern "C" int cuDeviceGetCount(int*) { return 0; }'
        compiler = [
            *os.environ.get("CXX", "c++").split(),
            "-shared",
            "-xc++",
            "-",
            "-Wl,-soname,libcuda.so.1",
        ]
        subprocess.run([*compiler, "-o", driver], input=source, text=True, check=True)
        packages = self.machine.folder / "packages"
        self.machine.script(packages / "torch/_dynamo.py", f"import ctypes; ctypes.CDLL({str(driver)!r})")
        (packages / "torch.py").rename(packages / "torch/__init__.py")
        check = "import sys\nassert 'torch' in sys.modules and 'torch._dynamo' not in sys.modules\n"
        self.machine.script(self.machine.root / "tests/bench/torch_resnet.py", check + PEER)
        self.assertEqual(set(self.report("cpu").values()), {"passed"})

    def test_results_outlast_a_report_that_is_killed_and_its_jobs_do_not(self):
        self.machine.add_test("passes")
        self.machine.add_test("parallel_nccl", HANG)
        for number in signal.SIGTERM, signal.SIGKILL:
            (self.machine.folder / "pids").unlink(missing_ok=True)
            command = self.machine.command("tests", "nccl", "--overwrite")
            with subprocess.Popen(command, env=self.machine.environment, stdout=subprocess.DEVNULL) as report:
                wait_until(lambda: self.machine.numbers_in("pids"))
                report.send_signal(number)
            self.assertEqual(len(self.machine.numbers_in("pids")), 2)
            self.assertTrue(wait_until(lambda: not self.survivors()))
            self.assertEqual(self.machine.records()["test passes"]["status"], "passed")
            self.assertIn("3 not run", (self.machine.folder / "out/report.md").read_text())

    def test_bad_arguments_are_named(self):
        for argument in "--seconds=0", "--seconds=nan", "speed", "--cifar=/absent", "--python=/absent":
            outcome = subprocess.run(self.machine.command(argument), capture_output=True, text=True)
            self.assertEqual(outcome.returncode, 2)
            self.assertRegex(outcome.stderr.splitlines()[-1], "|".join(argument.split("=")))

    def test_the_wrong_kind_of_path_is_refused(self):
        file = self.machine.root / "tests.json"
        for argument, words in {
            f"--out={file}": "tests.json is not one",
            f"--out={file}/below": "tests.json is not one",
            f"--cifar={file.parent}": "is a folder",
        }.items():
            outcome = subprocess.run(self.machine.command(argument), capture_output=True, text=True)
            self.assertEqual(outcome.returncode, 2)
            self.assertIn(words, outcome.stderr)

    def test_an_earlier_report_is_replaced_only_on_request(self):
        earlier = self.machine.folder / "out/report.md"
        earlier.parent.mkdir()
        earlier.write_text("earlier")
        outcome = subprocess.run(self.machine.command("nccl"), capture_output=True, text=True)
        self.assertEqual((outcome.returncode, earlier.read_text()), (2, "earlier"))
        self.assertIn("pass --overwrite", outcome.stderr)
        self.report("nccl", "--overwrite")
        self.assertIn("GPU report", self.page)

    def test_the_bundle_finds_its_samples_from_another_folder(self):
        self.machine.script(self.machine.root / "build/samples/sample", "import sys; print(*sys.argv[1:])")
        run = [sys.executable, self.machine.root / "scripts/bundle_launcher.py"]
        for launcher in [], ["env"]:
            for name in "sample", "build/samples/sample":
                command = [*run, *launcher, name, "sample"]
                self.assertEqual(subprocess.check_output(command, cwd=self.machine.folder), b"sample\n")


class PiecesTest(unittest.TestCase):
    def test_parts_that_hang_leave_time_for_the_rest(self):
        needs, left = [100, 30, 8, 8, 30], 560
        for index, seconds in enumerate(needs):
            share = schedule.allowance(seconds, sum(needs[index + 1 :]), left)
            self.assertGreaterEqual(share, seconds)
            left -= share
        self.assertGreaterEqual(left, 0)

    def test_cores_are_physical_ones_first_and_never_more_than_exist(self):
        sets = machine.core_sets([[core, core + 1] for core in range(0, 16, 2)])
        self.assertEqual((list(sets), sets[4], sorted(sets[16])), ([1, 4, 16], [0, 2, 4, 6], list(range(16))))
        self.assertEqual(machine.core_sets([[3], [5]]), {1: [3], 2: [3, 5]})

    def test_kernel_times_leave_out_tuning_and_what_follows_the_last_step(self):
        own = "void sluice::detail::cuda::run_program<sluice::detail::cuda::Fold<float> >(Fold<float>)"
        names = ["engine"] * 10 + ["conv"] * 33 + ["conv", own, "conv", "conv", own] * 10 + ["metrics"]
        trace = "".join(f"{1000 * at}\t{1000 * at + 500}\t7\t1\t{name}\n" for at, name in enumerate(names, 1))
        figures = kernel_times.by_kernel(trace, 10).figures
        self.assertEqual((figures["launches"], figures["step_ms"]), (5, 0.005))
        self.assertEqual(
            figures["kernels"][1], {"name": "Fold<float>, 1 blocks", "count": 2, "microseconds": 1}
        )
        with self.assertRaises(schedule.Failed):
            kernel_times.by_kernel("", 10)

    def test_output_stays_text_in_a_table(self):
        self.assertEqual(results.table(["A"], [["a|b\n<img>"]]), "| A |\n|---|\n| a\\|b \\<img> |")


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[2:]])
