"""The service benchmark checks its answers, times the client that it names, and notices what a server keeps."""

import itertools
import json
from functools import partial

import numpy as np
import pytest
from bench.peers.libraries import UnavailableError
from bench.service import churn, python_calls, python_client, tasks
from bench.service.python_caller import Call, PythonCaller, Trial
from bench.service.release import turns
from bench.service.report import FAILED, MET, MISSED, NOT_RUN, Report
from bench.service.scrape import Scrape
from bench.service.settings import Settings

BRIEF = Settings(
    backend="cpu",
    has_gpu=False,
    seconds=0.001,
    connections=1,
    python_processes=1,
    overload_seconds=1,
    soak_calls=1,
    soak_clients=1,
    release=None,
    triton=None,
)


def rows_of(section, folder):
    """Of each table that a section reports."""
    section.run(BRIEF, Report({}, folder))
    return [table["rows"] for table in json.loads((folder / "service.json").read_text())["tables"]]


PAGE = """\
# TYPE winnow_calls_total counter
winnow_calls_total{code="OK",method="Nms"} 3
winnow_calls_total{code="OK",method="Reduce"} 4
winnow_calls_total{code="INTERNAL",earlier_code="OK",method="Nms"} 10
# TYPE winnow_batch_size histogram
winnow_batch_size_count 2
winnow_batch_size_sum 6
winnow_batch_size_bucket{le="+Inf"} 2
# TYPE exposer_scrapes_total counter
exposer_scrapes_total 1
"""


def test_a_scrape_sums_the_series_that_have_the_labels():
    scrape = Scrape(PAGE)
    assert list(scrape.metrics()) == ["winnow_calls_total", "winnow_batch_size"]
    assert scrape.total("calls_total") == 17
    assert scrape.total("calls_total", code="OK") == 7
    assert scrape.total("calls_total", code="OK", method="Nms") == 3
    later = Scrape(PAGE.replace("count 2", "count 6").replace("sum 6", "sum 26"))
    assert later.mean(scrape, "batch_size") == 5
    with pytest.raises(KeyError, match="no series winnow_calls_total"):
        scrape.total("calls_total", code="CANCELLED")


def test_a_caller_refuses_a_wrong_answer_and_outlives_errors():
    off_by_a_thousandth = tasks.Task(tasks.SUM.inputs, lambda seed, total: tasks.SUM.difference(seed, total * 1.001))
    with PythonCaller() as caller:
        with pytest.raises(RuntimeError, match="a wrong answer on seed 3"):
            Trial([caller], python_calls.numpy_sum, off_by_a_thousandth, 3).time(0)
        with pytest.raises(RuntimeError, match=r"TypeError: .* is not callable"):
            Trial([caller], Call, tasks.SUM, 3)
        assert Trial([caller], python_calls.numpy_sum, tasks.SUM, 3).time(0)["calls"] == 1


def test_a_caller_imports_the_client_of_its_own_folder(tmp_path, server):
    (tmp_path / "winnow.py").write_text("raise ImportError('the other client')")
    call = partial(python_calls.winnow_sum, python_calls.Route(server.target))
    with PythonCaller([tmp_path]) as caller, pytest.raises(UnavailableError, match="the other client"):
        Trial([caller], call, tasks.SUM, 0)


def test_the_check_of_a_head_sees_one_changed_score():
    pytest.importorskip("torchvision")
    call = python_calls.torch_detect("cpu", *tasks.HEAD.inputs(0))
    found = call.answer(call.run())
    assert tasks.HEAD.difference(0, found) is None
    found.scores[-1] = np.nextafter(found.scores[-1], np.float32(0))
    assert "scores" in tasks.HEAD.difference(0, found)


def test_each_python_row_travels_as_its_name_says(tmp_path, monkeypatch):
    monkeypatch.setattr(python_client, "_TURNS", 1)
    rows, _ = rows_of(python_client, tmp_path)
    assert FAILED not in [row["verdict"] for row in rows]
    assert [row["verdict"] for row in rows if "the release" in row["cells"][4]] == [NOT_RUN, NOT_RUN]

    sent = {
        run["name"]: figures.get("bytes_by_value") for row in rows for run in row["runs"] for figures in run["figures"]
    }
    assert sent["116 boxes"] == sent["116 boxes, bare grpcio"] > 116 * 5 * 4
    assert sent["head, whole by value"] > 84 * 8400 * 4 > 10 * sent["head, sifted from NumPy"] > 0
    assert sent["sum, by value"] > 4 * 10**7
    assert [sent[name] < 100 for name in sent if "shared memory" in name] == [True] * 3  # Only the references travel.


def test_clients_that_come_and_go_leave_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(churn, "_WARMUP_PAIRS", 1)
    phases, held = rows_of(churn, tmp_path)
    counted = [row for row in held if not row["cells"][0].startswith(("Host", "Pinned", "Device"))]
    assert [row["verdict"] for row in phases + counted] == [MET] * 7, held


@pytest.mark.parametrize(
    ("times", "ratio", "taken", "verdict"),
    [
        ([1.0], "1.00x", turns.LEAD, MET),
        ([1.1], "1.10x", turns.LEAD, MISSED),
        ([9.0, 1, 1, 1, 1, 1], "1.00x", turns.LEAD + 2, MET),
        ([1.0, 1.2], "1.10x", turns.MOST_TURNS, MISSED),
        ([None], "-", 0, FAILED),
    ],
)
def test_a_comparison_with_the_release_takes_turns_until_one_side_leads(tmp_path, times, ratio, taken, verdict):
    def taking(seconds):
        seconds = itertools.cycle(seconds)
        return lambda turn: {"latency_seconds": {"p50": float(next(seconds))}}

    report = Report({}, tmp_path)
    turns.table(report, "Beside the release")
    turns.compare(report, "work", taking(times), taking([1.0]), {"p50": turns.p50})
    (row,) = json.loads((tmp_path / "service.json").read_text())["tables"][0]["rows"]
    assert (*row["cells"][-2:], row["verdict"]) == (ratio, str(taken), verdict)
