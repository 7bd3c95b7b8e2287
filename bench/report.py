"""Results as a Markdown table and as JSON."""

import math
import os
import platform
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .model import Measurement
from .rounds import Result, Samples


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        print(f"\r\033[K{text[:width - 1]}", end="", file=sys.stderr, flush=True)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:#.3g}".rstrip(".")


def _cells(result: Result) -> list[str]:
    row = result.row
    if result.problem:
        return [row.subject.label, "", "", "", "", "", str(row.target or ""), result.verdict]
    scores = result.scores
    comparison = ["", "", ""]
    if row.peer and result.peer:
        comparison = [row.peer.name if row.peer.size == row.subject.size else row.peer.label,
                      f"{number(result.peer.median)} {row.peer.unit}", f"{number(scores.median)}x"]
    return [row.subject.label, f"{number(result.subject.median)} {row.subject.unit}", *comparison,
            f"{number(min(scores.values))} to {number(max(scores.values))}",
            str(row.target or ""), result.verdict if row.target else ""]


def table(results: Sequence[Result]) -> str:
    lines = [["measure", "median", "beside", "median", "ratio", "spread", "target", "result"],
             *map(_cells, results)]
    columns = [column for column in zip(*lines) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    padded = [[cell.ljust(width) for cell, width in zip(line, widths)] for line in zip(*columns)]
    padded.insert(1, ["-" * width for width in widths])
    notes = [f"\n{result.row.subject.label}: {result.problem}" for result in results
             if result.problem]
    return "\n".join([*(f"| {' | '.join(line)} |" for line in padded), *notes])


def machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cores = len(os.sched_getaffinity(0))
    return f"{model[1] if model else platform.machine()}, {cores} cores, Linux {platform.release()}"


def _figures(samples: Samples) -> dict[str, Any]:
    finite = [value for value in samples.values if math.isfinite(value)]
    whole = finite and finite == samples.values
    return {"median": samples.median if whole else None, "rounds": finite}


def _measured(measurement: Measurement, samples: Samples) -> dict[str, Any]:
    return {"name": measurement.name, "bytes": measurement.size, "unit": measurement.unit,
            **_figures(samples)}


def _as_json(result: Result) -> dict[str, Any]:
    row = result.row
    return {
        "subject": _measured(row.subject, result.subject),
        "peer": _measured(row.peer, result.peer) if row.peer and result.peer else None,
        "ratio": _figures(result.scores) if row.peer else None,
        "target": {"low": row.target.low, "high": row.target.high} if row.target else None,
        "result": result.verdict,
        "problem": str(result.problem) if result.problem else None,
    }


def document(groups: Mapping[str, Sequence[Result]]) -> dict[str, Any]:
    return {"machine": machine(),
            "groups": {name: list(map(_as_json, results)) for name, results in groups.items()}}
