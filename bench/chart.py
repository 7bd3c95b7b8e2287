"""Latency and bandwidth against message size, as an SVG with logarithmic axes."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from html import escape

from .model import size_text
from .rounds import Result
from .tools import BANDWIDTH, LATENCY

Curves = dict[str, dict[int, float]]  # By name, then by size.

PANELS = {LATENCY: "Latency in microseconds (lower is better)",
          BANDWIDTH: "Bandwidth in GB/s (higher is better)"}
PANEL_WIDTH, HEIGHT = 460, 360
LEFT, RIGHT, TOP, BOTTOM = 55, 430, 40, 290
# They stay distinct under colour blindness. Peers are grey and dashed.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7"]


def _text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(words)}</text>'


def _panel(title: str, ours: Curves, peers: Curves) -> Iterator[str]:
    curves = {**ours, **peers}
    sizes = sorted({size for curve in curves.values() for size in curve})
    logs = [math.log10(value) for curve in curves.values() for value in curve.values()]
    lowest, highest = math.floor(min(logs)), math.floor(max(logs)) + 1

    def x(size: int) -> float:
        return LEFT + (RIGHT - LEFT) * math.log(size / sizes[0]) / (math.log(sizes[-1] / sizes[0]) or 1)

    def y(value: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (math.log10(value) - lowest) / (highest - lowest)

    yield f'<g font-weight="bold">{_text((LEFT + RIGHT) / 2, 22, title)}</g>'
    for level in (10.0 ** power for power in range(lowest, highest + 1)):
        yield f'<path d="M{LEFT} {y(level):.1f}H{RIGHT}" stroke="#ddd"/>'
        yield _text(LEFT - 8, y(level) + 4, f"{level:g}", "end")
    for size in sizes:
        yield f'<path d="M{x(size):.1f} {TOP}V{BOTTOM}" stroke="#eee"/>'
        yield f'<g font-size="10">{_text(x(size), BOTTOM + 16, size_text(size))}</g>'
    for index, (name, curve) in enumerate(curves.items()):
        pen = 'fill="none" stroke-width="2" ' + (
            f'stroke="{COLOURS[index % len(COLOURS)]}"' if name in ours
            else 'stroke="#555" stroke-dasharray="5 3"')
        points = " ".join(f"{x(size):.1f},{y(curve[size]):.1f}" for size in sorted(curve))
        yield f'<polyline points="{points}" {pen}/>'
        key_x, key_y = LEFT + index % 2 * 200, BOTTOM + 38 + index // 2 * 18
        yield f'<path d="M{key_x} {key_y - 4}h24" {pen}/>'
        yield _text(key_x + 30, key_y, name, "start")


def draw(results: Sequence[Result]) -> str:
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{PANEL_WIDTH * len(PANELS)}"'
             f' height="{HEIGHT}" font-family="sans-serif" font-size="12">',
             '<rect width="100%" height="100%" fill="white"/>']
    for index, (unit, title) in enumerate(PANELS.items()):
        ours: Curves = defaultdict(dict)
        peers: Curves = defaultdict(dict)
        for result in results:
            for curves, each, samples in ((ours, result.row.subject, result.subject),
                                          (peers, result.row.peer, result.peer)):
                if each and each.size and each.unit == unit and samples and samples.values:
                    if samples.median > 0:
                        curves[each.name][each.size] = samples.median
        if ours:
            parts += [f'<g transform="translate({index * PANEL_WIDTH})">',
                      *_panel(title, ours, peers), "</g>"]
    return "\n".join([*parts, "</svg>", ""])
