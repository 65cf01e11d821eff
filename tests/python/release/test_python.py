"""Both Python packages keep their signatures and results, and the release's client works with today's server."""

from pathlib import Path

import pytest
from surfaces import breaks, recorded, results, signatures

import winnow
import winnow_ops

CLIENT = "client/python/src/winnow"
OPS = "kernels/python/src/winnow_ops"


def folder_of(package):
    return Path(package.__file__).parent


@pytest.mark.parametrize(("sources", "package"), [(CLIENT, winnow), (OPS, winnow_ops)], ids=["winnow", "winnow_ops"])
def test_signatures(release, sources, package):
    assert breaks(signatures(release / sources), signatures(folder_of(package))) == []


def test_results_of_winnow_ops():
    assert breaks(recorded("winnow_ops"), results(folder_of(winnow_ops))) == []


def test_results_of_the_client(server):
    assert breaks(recorded("winnow"), results(folder_of(winnow), server.target)) == []


def test_the_released_client_works_with_todays_server(release, server):
    assert breaks(recorded("winnow"), results(release / CLIENT, server.target)) == []


def test_the_guard_sees_a_dropped_keyword(release, changed_release):
    changed_release(f"{CLIENT}/_connection.py", "        token: str | None = None,\n", "")
    changed = changed_release(f"{OPS}/_options.py", "    return_overlap: bool\n", "")
    assert sorted(breaks(signatures(release / CLIENT), signatures(changed / CLIENT))) == [
        "winnow.AsyncClient.__init__ token is gone",
        "winnow.Client.__init__ token is gone",
    ]
    assert "winnow_ops.nms_details return_overlap is gone" in breaks(
        signatures(release / OPS), signatures(changed / OPS)
    )


def test_the_guard_allows_only_additions_that_callers_cannot_notice(release, changed_release):
    changed_release(f"{OPS}/_reduce.py", "*, k: int | None = None,", "*, optional=0, needed, k: int | None = None,")
    changed = changed_release(f"{OPS}/_detect.py", "\n\n\ndef detect(", "\n    appended: int = 0\n\n\ndef detect(")
    assert breaks(signatures(release / OPS), signatures(changed / OPS)) == [
        "winnow_ops.Detections has lost: fields boxes, scores, classes, indices, extras, truncated, dropped",
        "winnow_ops.reduce needed is now required",
    ]
