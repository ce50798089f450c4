"""Writes each part's result as it arrives: to the terminal, report.md, results.jsonl and logs.txt."""

import json
import re
import threading
from dataclasses import dataclass

from measuring import HEADER, row

FAILED_TRIAL = re.compile(r"sluice: warning:.*failed its trial.*")
WARNING = re.compile(r"^sluice: .*", re.MULTILINE)
FAILURES = "failed", "timed out"
MOST_LOG_CHARACTERS = 100_000
FILES = "report.md", "results.jsonl", "logs.txt"


@dataclass
class Comparison:
    """A row that sets one part's figure against the best of some others. They are given by name."""

    title: str
    ours: str
    # What the row calls each of them.
    peers: dict[str, str]
    figure: str = "samples_per_sec"
    unit: str = "samples/s"


def text(value):
    """Keeps Markdown from reading it as markup."""
    return re.sub(r"([\\`*\[<|&])", r"\\\1", " ".join(str(value).split()))


def table(header, rows):
    lines = ["| " + " | ".join(map(text, cells)) + " |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])


def clipped(log):
    half = MOST_LOG_CHARACTERS // 2
    return log if len(log) <= 2 * half else f"{log[:half]}\n[{len(log) - 2 * half} left out]\n{log[-half:]}"


class Results:
    def __init__(self, folder, comparisons, names, stamp, conditions):
        self.folder, self.comparisons, self.names = folder, comparisons, names
        self.stamp, self.conditions = stamp, conditions
        self.records, self.details, self.lock = {}, {}, threading.Lock()
        for name in "results.jsonl", "logs.txt":
            self.write(name, "")
        self.write_report()

    def write(self, name, content, mode="w"):
        with (self.folder / name).open(mode, encoding="utf-8", errors="replace") as file:
            file.write(content)

    def write_report(self):
        sections = [
            f"## {text(name)}\n\n{self.details[name]}\n" for name in self.names if self.details.get(name)
        ]
        self.write("report.md.new", "\n".join([self.summary(), *sections]))
        (self.folder / "report.md.new").replace(self.folder / "report.md")

    def add(self, name, status, seconds, finding, commands, log):
        summary, trials = finding.summary, list(dict.fromkeys(FAILED_TRIAL.findall(log)))
        if trials:
            status, summary = "failed", f"a fast path failed its trial; {summary}"
        record = {"part": name, "status": status, "seconds": round(seconds, 1), "summary": summary}
        warnings = [line for line in dict.fromkeys(WARNING.findall(log)) if line not in trials]
        record |= {"figures": finding.figures, "failed_trials": trials, "warnings": warnings}
        with self.lock:
            self.records[name], self.details[name] = record, finding.detail
            self.write("results.jsonl", json.dumps(record) + "\n", "a")
            if commands or log:
                heading = [f"==== {name}: {status}", *(f"$ {command}" for command in commands)]
                self.write("logs.txt", "\n".join([*heading, clipped(log), ""]), "a")
            self.write_report()
            if status != "skipped":
                print(f"{name}: {status} in {seconds:.1f} s: {summary}", *trials[:5], sep="\n", flush=True)

    def failures(self):
        return [record for record in self.records.values() if record["status"] in FAILURES]

    def figure(self, part, name):
        return self.records.get(part, {}).get("figures", {}).get(name)

    def comparison_row(self, comparison):
        ours = self.figure(comparison.ours, comparison.figure)
        peers = {label: self.figure(part, comparison.figure) for part, label in comparison.peers.items()}
        measured = {label: figure for label, figure in peers.items() if figure}
        if not ours:
            return None
        if not measured:
            return f"| {comparison.title} | {round(ours, 1):g} {comparison.unit} | not measured | |"
        best = (min if comparison.unit == "s" else max)(measured, key=measured.get)
        label = best + (f" (only {len(measured)} of {len(peers)} settings ran)" if measured != peers else "")
        return row(comparison.title, ours, measured[best], comparison.unit, label)

    def summary(self):
        records = [self.records[name] for name in self.names if name in self.records]
        counts = {}
        for status in [record["status"] for record in records] + ["not run"] * (
            len(self.names) - len(records)
        ):
            counts[status] = counts.get(status, 0) + 1
        tally = ", ".join(f"{count} {status}" for status, count in counts.items())
        blocks = ["# Sluice's GPU report", f"{tally}. {self.stamp}"]

        def add_list(heading, items):
            if items:
                blocks.extend([f"## {heading}", "\n".join(f"- {text(item)}" for item in items[:20])])

        def lines(kind):
            return [f"{record['part']}: {line}" for record in records for line in record[kind]]

        add_list("FAILED: fast paths gave wrong results", lines("failed_trials"))
        add_list("FAILED", [f"{record['part']}: {record['summary']}" for record in self.failures()])
        add_list("Warnings", lines("warnings"))
        if rows := list(filter(None, map(self.comparison_row, self.comparisons))):
            blocks += ["## Speed", "\n".join([HEADER, *rows])]
        blocks += self.conditions
        columns = "part", "status", "seconds", "summary"
        cells, skipped = [], {}
        for record in records:
            if record["status"] == "skipped":
                skipped.setdefault(record["summary"], []).append(record["part"])
            else:
                cells.append([record[column] for column in columns])
        blocks += ["## Parts", table(["Part", "Status", "Seconds", "Result"], cells)]
        if skipped:
            reasons = [(reason, "; ".join(parts)) for reason, parts in skipped.items()]
            blocks += ["## Skipped", table(["Reason", "Parts"], reasons)]
        return "\n\n".join(blocks) + "\n"
