#!/usr/bin/env python3
"""Draws the README's chart, docs/speed.svg, from the tables of docs/performance.md."""

import argparse
import math
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
# Each bar's label, and how its row of a table starts. Every such row must compare speeds, not times.
GROUPS = {
    "Training, against PyTorch": {
        "ResNet-110": "ResNet-110, batch 128, compiled",
        "ResNet-18": "ResNet-18, 224x224",
        "Small transformer": "Transformer, 4 layers",
        "LoRA on SmolLM2": "SmolLM2, LoRA, 512 tokens, float32",
        "Graph network": "Graph network, a new size",
        "LSTM": "LSTM, 2 layers",
    },
    "Operators, against PyTorch": {
        "Large calls, geometric mean": "large operator calls",
        "RMSNorm, against torch.compile": "Hand-written RMSNorm",
        "The slowest call": "The slowest call",
    },
    "Inference, against ONNX Runtime": {
        "ResNet-50": "ResNet-50 inference, batch 1",
        "ViT-B": "vit",
        "MiniLM, quantized": "minilm_int8",
    },
}
WIDTH, LEFT, RIGHT, TOP, ROW = 720, 250, 660, 58, 18
# The chart paints its own background, so it is legible whichever theme the page around it has.
STYLE = """<style>
text { font: 13px system-ui, sans-serif; fill: #1f2328 } .head { font-weight: 600 } .note { fill: #59636e }
.card { fill: #ffffff; stroke: #d1d9e0 } line { stroke: #59636e }
.faster { fill: #0969da } .slower { fill: #d1570d }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .note { fill: #9198a1 } .card { fill: #0d1117; stroke: #3d444d }
  line { stroke: #9198a1 } .faster { fill: #4493f8 } .slower { fill: #f0883e }
}
</style>"""


def ratio_of(work: str, page: str) -> float:
    """Returns the column "Ratio" of the first row that starts with `work`, after any count."""
    columns: list[str] = []
    for line in page.splitlines():
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        if not cells or not columns:
            columns = cells
        elif "Ratio" in columns and cells[0].lstrip("0123456789 ").startswith(work):
            return float(cells[columns.index("Ratio")])
    sys.exit(f"docs/performance.md has no row '{work}' for the chart")


def text(x: float, y: float, words: str, style: str = "", anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{style}" text-anchor="{anchor}">{escape(words)}</text>'


def elements(ratios: dict[str, dict[str, float]]) -> Iterator[str]:
    logs = [0, *(math.log(ratio) for bars in ratios.values() for ratio in bars.values())]
    scale = (RIGHT - LEFT - 50) / (max(logs) - min(logs))
    even = RIGHT - scale * max(logs)
    height = TOP + ROW * (len(logs) - 1 + len(ratios)) + 4 * len(ratios)
    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" role="img">'
    yield STYLE
    yield f'<rect class="card" x="0.5" y="0.5" width="{WIDTH - 1}" height="{height - 1}" rx="6"/>'
    yield text(16, 24, "Sluice's speed as a multiple of its peer's, on two CPU cores (log scale)", "head")
    yield text(even - 8, TOP - 10, "← slower", "note", "end")
    yield text(even + 8, TOP - 10, "faster →", "note")
    y = TOP - 4
    for group, bars in ratios.items():
        yield text(16, y + 4, group, "head")
        for label, ratio in bars.items():
            y += ROW
            end = even + scale * math.log(ratio)
            kind, gap, anchor = ("faster", 6, "start") if ratio >= 1 else ("slower", -6, "end")
            box = f'x="{min(even, end):.1f}" y="{y - 6}" width="{abs(end - even):.1f}" height="12"'
            yield text(28, y + 4, label)
            yield f'<rect class="{kind}" {box}/>'
            yield text(end + gap, y + 4, f"{ratio:.2f}", anchor=anchor)
        y += ROW + 4
    yield f'<line x1="{even:.1f}" y1="{TOP - 22}" x2="{even:.1f}" y2="{height - 12}"/>'
    yield "</svg>\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if the chart is stale")
    args = parser.parse_args()
    page, chart = (DOCS / "performance.md").read_text(encoding="utf-8"), DOCS / "speed.svg"
    ratios = {
        group: {label: ratio_of(work, page) for label, work in bars.items()} for group, bars in GROUPS.items()
    }
    drawing = "\n".join(elements(ratios))
    if not args.check:
        chart.write_text(drawing, encoding="utf-8")
    elif not chart.exists() or chart.read_text(encoding="utf-8") != drawing:
        sys.exit("docs/speed.svg is stale; ./run format draws it again")


if __name__ == "__main__":
    main()
