"""Runs the report's parts within the total time. A part that goes wrong costs only its own share.

Each part is a process with a deadline, and all that it started is killed when it ends. It may take twice its
share of the time that is left, and what it does not use goes to the later parts.
"""

import contextlib
import shlex
import signal
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from launcher import ServerError


@dataclass
class Finding:
    summary: str
    figures: dict = field(default_factory=dict)
    # Markdown, for a section of its own.
    detail: str = ""


@dataclass
class Part:
    name: str
    # About what it takes. It is not started with less time left.
    seconds: float
    work: Callable[["Job"], Finding]
    # Why it cannot run here, if that is known beforehand.
    obstacle: str | None = None
    # It is PyTorch's work, so running out of time is no fault of Sluice's.
    is_peer: bool = False


class Skipped(Exception):
    pass


class Failed(Exception):
    pass


class TimedOut(Failed):
    pass


def last_line(text):
    return text.strip().rpartition("\n")[2][:300]


def cause_of(status):
    return f"exit status {status}" if status >= 0 else f"the signal '{signal.strsignal(-status)}'"


def allowance(seconds, later_seconds, left):
    """A part's share of the time that is left. What it does not use goes to the later parts."""
    generous = 2 * seconds
    return min(left, max(generous, left * generous / (generous + later_seconds)))


class Job:
    """What a part's work is given: a folder of its own, and ways to run a process until the deadline."""

    def __init__(self, schedule, deadline, cache):
        self.schedule, self.deadline = schedule, deadline
        self.folder = Path(tempfile.mkdtemp(dir=schedule.scratch))
        self.log = self.folder / "log"
        self.log.touch()
        self.cache = cache or self.folder / "cache"
        self.commands = []

    def output(self):
        return self.log.read_text(errors="replace")

    def status_of(self, command, environment=None, **options):
        """Runs a program. Raises at the deadline."""
        settings = {"SLUICE_CACHE_DIR": self.cache} | (environment or {})
        return self.launch(self.schedule.programs, command, environment=settings, **options)

    def run(self, command, environment=None, **options):
        """Runs a program that must succeed, and returns all that it printed."""
        return self.check(self.status_of(command, environment, **options))

    def wait_for_torch(self):
        try:
            greeting = self.schedule.torch.greeting(self.deadline)
        except ServerError as error:
            if "No module named 'torch'" in str(error):
                raise Skipped("PyTorch is not installed; --python names a Python that has it") from None
            self.log.write_text(str(error))
            raise Failed(f"PyTorch cannot be imported: {last_line(str(error))}") from None
        if greeting is None:
            raise Skipped("PyTorch was still being imported")
        return greeting

    def run_torch(self, command, **options):
        """Runs a Python script, in a process that has PyTorch loaded."""
        self.wait_for_torch()
        return self.check(self.launch(self.schedule.torch, command, is_script=True, **options))

    def launch(self, launcher, command, **options):
        settings = [f"{name}={value}" for name, value in options.get("environment", {}).items()]
        pinning = ["taskset", "-c", ",".join(map(str, options["cores"]))] if options.get("cores") else []
        interpreter = [launcher.python] if options.get("is_script") else []
        self.commands.append(shlex.join(map(str, [*settings, *pinning, *interpreter, *command])))
        status = launcher.run(command, self.deadline, log=self.log, **{"folder": self.folder} | options)
        if status is None:
            raise TimedOut("it was stopped at its deadline")
        return status

    def check(self, status):
        if status == 0:
            return self.output()
        raise Failed(": ".join(filter(None, [cause_of(status), last_line(self.output())])))


class Schedule:
    def __init__(self, programs, torch, scratch, results, end):
        self.programs, self.torch = programs, torch
        self.scratch, self.results, self.end = scratch, results, end

    def run_part(self, part, deadline, cache=None):
        start = time.monotonic()
        job = Job(self, deadline, cache)
        try:
            if part.obstacle:
                raise Skipped(part.obstacle)
            if self.end - start < part.seconds or deadline <= start:
                raise Skipped("too little time was left")
            status, finding = "passed", part.work(job)
        except Skipped as reason:
            status, finding = "skipped", Finding(str(reason))
        except TimedOut as reason:
            status, finding = "unfinished" if part.is_peer else "timed out", Finding(str(reason))
        except Failed as reason:
            status, finding = "failed", Finding(str(reason))
        except Exception as error:
            status, finding = "failed", Finding(f"the report could not run or read it: {error!r}"[:300])
            with job.log.open("a") as log:
                traceback.print_exc(file=log)
        if not self.programs.is_closed:
            self.results.add(part.name, status, time.monotonic() - start, finding, job.commands, job.output())

    def deadline_for(self, seconds, later):
        now = time.monotonic()
        later_seconds = sum(part.seconds for part in later if not part.obstacle)
        return now + allowance(seconds, later_seconds, self.end - now)

    def run_untimed(self, stages, background, timed):
        """Runs the stages in turn, and each one's parts at once, with the `background` parts beside them.

        Each part has a tuning cache of its own, as choices that were timed under load would slow later parts.
        """

        def longest(parts):
            return max((part.seconds for part in parts if not part.obstacle), default=0)

        needs = [longest(stage) for stage in stages]
        seconds = max(sum(needs), longest(background))
        end = self.deadline_for(seconds, timed) if seconds else self.end
        with ThreadPoolExecutor(len(background) + sum(map(len, stages)) + 1) as pool:
            try:
                beside = [pool.submit(self.run_part, part, end) for part in background]
                for index, stage in enumerate(stages):
                    now = time.monotonic()
                    deadline = now + (end - now) * needs[index] / max(sum(needs[index:]), 1)
                    for running in [pool.submit(self.run_part, part, deadline) for part in stage]:
                        running.result()
                for running in beside:
                    running.result()
            except BaseException:  # an interrupt: the threads end when their jobs do
                self.programs.close()
                self.torch.close()
                raise

    def run_timed(self, parts):
        """Runs one part at a time, with nothing beside it."""
        for index, part in enumerate(parts):
            with contextlib.nullcontext() if part.is_peer else self.torch.paused():
                self.run_part(
                    part, self.deadline_for(part.seconds, parts[index + 1 :]), self.scratch / "cache"
                )
