"""Times Winnow beside its peers and checks the answers.

Exits with 1 if Winnow gave a wrong answer or failed. A missed target, or a peer or GPU that is lacking, is only shown.
"""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from . import (
    detect_cases,
    export_cases,
    fuse_cases,
    growth_cases,
    machine,
    markdown,
    mask_cases,
    merge_cases,
    nms_cases,
    padded_cases,
    plot,
    reduce_cases,
    thread_cases,
    variant_cases,
)
from .case import Case, Table
from .libraries import UnavailableError, require
from .measure import TURNS, measure
from .results import Results

_SECTIONS = [
    "gpu",
    "resident",
    "cpu",
    "detect",
    "padded",
    "exports",
    "masks",
    "variants",
    "growth",
    "threads",
    "merge",
    "fuse",
    "reduce",
]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench.peers", description=__doc__)
    add = parser.add_argument
    add("--sections", nargs="+", choices=_SECTIONS, default=_SECTIONS, help="what to measure (default: all)")
    add("--only", default="", metavar="PATTERN", help="only rows whose name has a match of this regular expression")
    add("--seeds", nargs="+", type=int, default=[0, 1, 2], metavar="SEED", help="of the inputs (default: 0 1 2)")
    add(
        "--seconds",
        type=float,
        default=0.1,
        help=f"for each library, row and seed, but at least {TURNS} calls; a merging peer gets one "
        "(default: %(default)s)",
    )
    add("--out", type=Path, metavar="DIR", help="write results.json, results.md and nms.png there")
    add("--replot", type=Path, metavar="JSON", help="measure nothing: redo the files from a results.json, beside it")
    return parser


def _save(results: Results, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "results.json").write_text(results.to_json())
    (directory / "results.md").write_text(markdown.document(results))


def _draw(results: Results, directory: Path) -> None:
    try:
        plot.draw(results, directory / "nms.png")
    except UnavailableError as error:
        print(f"nms.png was not drawn: {error}", file=sys.stderr)


def _exit_status(results: Results) -> int:
    return int(any(row.wrong for row in results.rows))


def run(cases: Sequence[tuple[Table, Case]], seeds: Sequence[int], seconds: float, out: Path | None) -> int:
    method = f"seeds {' '.join(map(str, seeds))}; {seconds:g} s for each library, row and seed, in {TURNS} turns"
    results = Results({**machine.describe(), "Method": method})
    print(markdown.heading(results.heading), end="", flush=True)
    for table, case in cases:
        row = measure(table, case, seeds, seconds)
        print(markdown.table_row(row, results.rows[-1] if results.rows else None), end="", flush=True)
        results.rows.append(row)
        if out:
            _save(results, out)  # After every row, since a crash in native code leaves no chance later.
    print(markdown.summary(results.rows), end="", flush=True)
    if out:
        _draw(results, out)
    return _exit_status(results)


def _replot(results: Results, out: Path) -> int:
    print(markdown.document(results), end="")
    _save(results, out)
    _draw(results, out)
    return _exit_status(results)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.replot:
        try:
            results = Results.from_json(options.replot.read_text())
        except (OSError, ValueError, KeyError, TypeError) as error:
            parser.error(f"cannot read results from {options.replot}: {error!r}")
        return _replot(results, options.out or options.replot.parent)

    if min(options.seeds) < 0:
        parser.error("--seeds cannot be negative")
    try:
        pattern = re.compile(options.only)
    except re.error as error:
        parser.error(f"--only is no regular expression: {error}")
    modules = (
        nms_cases,
        detect_cases,
        padded_cases,
        export_cases,
        mask_cases,
        variant_cases,
        growth_cases,
        thread_cases,
        merge_cases,
        fuse_cases,
        reduce_cases,
    )
    tables = [table for module in modules for table in module.tables() if table.section in options.sections]
    cases = [(table, case) for table in tables for case in table.cases if pattern.search(case.name)]
    if not cases:
        parser.error(f"no row of these sections matches {options.only!r}")
    try:
        require("winnow_ops")
    except UnavailableError as error:
        parser.error(f"winnow_ops must be installed or on PYTHONPATH: {error}")
    return run(cases, options.seeds, options.seconds, options.out)
