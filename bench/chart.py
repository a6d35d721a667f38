"""The speeds as an SVG bar chart. `python -m bench.chart RESULTS.json` prints a saved run's."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from pathlib import Path
from statistics import geometric_mean

from bench.results import FUSEC, NCNN, ONNX_RUNTIME, OPENVINO, Results, Speed, describe_threads

COLORS = {FUSEC: "#1f63c6", OPENVINO: "#e0a030", NCNN: "#9aa5b1"}
INK, FAINT = "#1f2328", "#656d76"
MEAN = "Geometric mean"
LEFT, TOP, PANEL, GUTTER, BAR, GAP = 130, 84, 290, 50, 9, 11  # In pixels.

Rows = Mapping[str, Mapping[str, float]]  # Speed relative to ONNX Runtime, by model and engine.


def relative_speeds(speeds: Sequence[Speed]) -> Rows:
    rows = {
        s.model: {e: s.seconds[ONNX_RUNTIME] / s.seconds[e] for e in COLORS if e in s.seconds}
        for s in speeds
    }
    # A mean over fewer models could not be compared with the others.
    complete = [engine for engine in COLORS if all(engine in row for row in rows.values())]
    return rows | {MEAN: {e: geometric_mean(row[e] for row in rows.values()) for e in complete}}


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, color: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height}" fill="{color}"/>'


def panel(left: int, rows: Rows, engines: Sequence[str], limit: int) -> Iterator[str]:
    """One number of threads, on an axis from 0 to `limit`."""
    pitch, scale = len(engines) * BAR + GAP, PANEL / limit
    height = len(rows) * pitch
    for tick in range(0, limit + 1, math.ceil(limit / 8)):
        x = left + tick * scale
        yield box(x, TOP, 1, height, "#e4e7eb")
        yield text(x, TOP + height + 15, f"{tick}x", f'text-anchor="middle" fill="{FAINT}"')
    yield box(left + scale, TOP, 1, height, INK)
    for index, row in enumerate(rows.values()):
        for slot, engine in enumerate(engines):
            y = TOP + index * pitch + GAP // 2 + slot * BAR
            if engine not in row:
                yield text(left + 3, y + BAR - 1, "n/a", f'font-size="9" fill="{FAINT}"')
                continue
            yield box(left, y, row[engine] * scale, BAR - 1, COLORS[engine])
            if engine == FUSEC:
                x = left + max(row[engine], 1) * scale + 4
                yield text(x, y + BAR - 1, f"{row[engine]:.2f}", f'fill="{COLORS[FUSEC]}"')


def chart(results: Results) -> str:
    panels = {n: relative_speeds(speeds) for n, speeds in results.speeds_by_threads().items()}
    engines = [engine for engine in COLORS if engine == FUSEC or engine in results.versions]
    models = list(next(iter(panels.values())))
    limit = math.ceil(max(1, *(max(r.values()) for rows in panels.values() for r in rows.values())))
    pitch = len(engines) * BAR + GAP
    width, height = LEFT + len(panels) * (PANEL + GUTTER), TOP + len(models) * pitch + 46
    bold = 'font-weight="bold"'
    caption = f"{results.processor}; {'int8' if results.is_quantized else 'f32'}"

    parts = [
        box(0, 0, width, height, "#fff"),
        text(12, 24, "Speed relative to ONNX Runtime (longer is faster)", f'font-size="15" {bold}'),
        text(12, height - 10, caption, f'font-size="11" fill="{FAINT}"'),
    ]
    for slot, engine in enumerate(engines):
        x = 12 + slot * 95
        parts += [box(x, 37, 10, 10, COLORS[engine]), text(x + 15, 46, engine)]
    for index, model in enumerate(models):
        style = f'text-anchor="end" {bold * (model == MEAN)}'
        parts.append(text(LEFT - 8, TOP + (index + 0.5) * pitch + 4, model, style))
    for index, (threads, rows) in enumerate(panels.items()):
        left = LEFT + index * (PANEL + GUTTER)
        parts.append(text(left, TOP - 8, describe_threads(threads), bold))
        parts += panel(left, rows, engines, limit)
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="{INK}">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python -m bench.chart RESULTS.json")
    print(chart(Results.load(Path(sys.argv[1]))), end="")
