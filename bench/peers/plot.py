"""The NMS results as one picture: a line for each workload, a dot for each library."""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import markdown
from .libraries import UnavailableError, require
from .results import Entry, Results, Row

_SECTIONS = ("gpu", "resident", "cpu")
_MARKS = {  # Colours that stay apart under colour blindness, and shapes that do in print.
    "Winnow": ("#0072b2", "o"),
    "torchvision CUDA": ("#d55e00", "s"),
    "torchvision CPU": ("#e69f00", "s"),
    "ONNX Runtime": ("#009e73", "D"),
    "OpenCV": ("#cc79a7", "^"),
    "lsnms": ("#333333", "v"),
    "powerboxes": ("#999999", "P"),
}
_INCHES_PER_ROW = 0.26


def _time_label(us: float, _position: int) -> str:
    return f"{us / 1e6:g} s" if us >= 1e6 else f"{us / 1e3:g} ms" if us >= 1e3 else f"{us:g} µs"


def _outcome(row: Row) -> str:
    if row.ratio is None:
        return row.verdict
    if row.growth:
        return f"{markdown.ratio(row)} the time of 100,000"
    return f"{markdown.ratio(row)} as fast"


def _draw_row(axes: Any, y: int, row: Row) -> None:
    entries: dict[str, Entry] = {"Winnow": row.winnow, **({} if row.growth else row.peers)}
    times = {name: statistics.median(entry.wall_us) for name, entry in entries.items() if entry.ran}
    peers = [us for name, us in times.items() if name != "Winnow"]
    if peers:
        axes.plot([times["Winnow"], min(peers)], [y, y], color="#cccccc", linewidth=2, zorder=2)
    for name, us in times.items():
        colour, marker = _MARKS[name]
        axes.scatter(us, y, color=colour, marker=marker, label=name, zorder=3)
    colour = "#b00020" if row.wrong else "black"
    axes.text(1.01, y, _outcome(row), transform=axes.get_yaxis_transform(), va="center", color=colour)


def _draw_panel(axes: Any, rows: Sequence[Row]) -> None:
    for y, row in enumerate(rows):
        _draw_row(axes, y, row)
    axes.set_title(rows[0].table, loc="left", fontweight="bold")
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(_time_label)
    axes.tick_params(axis="x", which="major", labelbottom=True)
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.set_yticks(range(len(rows)), [row.name for row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.grid(color="#eeeeee")
    axes.spines[["top", "right"]].set_visible(False)


def draw(results: Results, path: Path) -> None:
    sections = ([row for row in results.rows if row.section == name and row.winnow.ran] for name in _SECTIONS)
    panels = [rows for rows in sections if rows]
    if not panels:
        raise UnavailableError("no NMS row was measured")
    heights = [len(rows) + 0.2 for rows in panels]
    inches = (12, 1.2 + 0.6 * len(panels) + _INCHES_PER_ROW * sum(heights))
    figure = require("matplotlib.figure").Figure(figsize=inches, layout="constrained")
    column = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    marks: dict[str, Any] = {}
    for axes, rows in zip(column, panels, strict=True):
        _draw_panel(axes, rows)
        marks |= {mark.get_label(): mark for mark in axes.collections}
    column[-1].set_xlabel(
        "Median time of a call; lower is better. Ratios are against the best peer, on the worst seed."
    )
    figure.suptitle(f"CPU: {results.heading['CPU']}.  GPU: {results.heading['GPU']}.", fontsize="medium")
    figure.legend(marks.values(), marks.keys(), loc="outside lower center", ncols=len(marks), frameon=False)
    figure.savefig(path, dpi=110)
