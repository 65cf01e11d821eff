"""Decides whether a time is more than 5% over the release's, on machines whose noise is larger than that."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence

from ..race import Contender, Figures, Runs
from ..report import Report, number

Time = Callable[[Figures], float]  # In seconds.

LIMIT = 1.05
LEAD = 4
MOST_TURNS = 24


def p50(figures: Figures) -> float:
    return float(figures["latency_seconds"]["p50"])


def table(report: Report, title: str) -> None:
    legend = (
        "Microseconds. The ratio is the median over turns of this build's time over the release's. A row ends when "
        f"the turns on one side of {LIMIT}x outnumber the others by {LEAD}, or after {MOST_TURNS} turns."
    )
    report.table(title, legend, "Workload", "Figure", "This build", "The release", "Ratio", "Turns")


def _is_settled(ratios: Sequence[float]) -> bool:
    return abs(sum(1 if ratio > LIMIT else -1 for ratio in ratios)) >= LEAD


def _median(values: Sequence[float]) -> float:
    return statistics.median(values) if values else math.nan


def compare(report: Report, name: str, ours: Contender, released: Contender, times: Mapping[str, Time]) -> None:
    """Adds a row for each of `times`. The two builds alternate in going first."""
    runs = Runs("this build"), Runs("the release")

    def ratios(time: Time) -> list[float]:
        return [time(new) / time(old) for new, old in zip(runs[0].figures, runs[1].figures, strict=False)]

    for turn in range(MOST_TURNS):
        for each, contender in list(zip(runs, (ours, released), strict=True))[:: -1 if turn % 2 else 1]:
            each.take_turn(contender, turn)
        if any(each.problem for each in runs) or all(_is_settled(ratios(time)) for time in times.values()):
            break
    for figure, time in times.items():
        ratio = _median(ratios(time))
        medians = (number(_median(list(map(time, each.figures))) * 1e6, 1) for each in runs)
        cells = *medians, number(ratio, 2, "x"), str(len(ratios(time)))
        report.row(name, figure, *cells, runs=runs, met=ratio <= LIMIT)
