"""Every query that the project ships, put to a real Prometheus that has scraped a server."""

import contextlib
import json
import math
import os
import re
import threading
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pytest
from bench.service.programs import PATIENCE_SECONDS, ROOT
from bench.service.server import Server, SharingServer
from scenario import traffic

import winnow

DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/winnow.json").read_text())
QUERIES = {
    f"{panel['title']}: {target.get('legendFormat', target['refId'])}": target
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", [])
}
ON_GPU = [name for name in QUERIES if "GPU" in name and not name.startswith("CPU and GPU")]
ANYWHERE = [name for name in QUERIES if name not in ON_GPU]


class Prometheus:
    """Runs with the shipped configuration, but for its target and its haste."""

    def __init__(self, cleanup, program, config, folder, target, eventually):
        config["global"] = {"scrape_interval": "250ms", "evaluation_interval": "250ms"}
        config["rule_files"] = [str(ROOT / "deploy/prometheus" / name) for name in config["rule_files"]]
        (job,) = config["scrape_configs"]
        del job["dns_sd_configs"]
        job["static_configs"] = [{"targets": [target], "labels": {"namespace": "vision", "pod": "winnow-0"}}]
        (folder / "config.yml").write_text(json.dumps(config))
        flags = [f"--config.file={folder / 'config.yml'}", f"--storage.tsdb.path={folder / 'data'}"]
        process = cleanup.enter_context(Server([program, "--web.listen-address=127.0.0.1:0", *flags]))
        self._began = time.time()
        self._address = eventually(lambda: re.search(r'"Listening on".* address=([\d.:]+)', process.log()))[1]
        eventually(lambda: "ready to receive" in process.log())
        eventually(lambda: self.now("winnow_build_info"))

    def _get(self, path, **arguments):
        with contextlib.closing(HTTPConnection(self._address, timeout=PATIENCE_SECONDS)) as connection:
            connection.request("GET", f"/api/v1/{path}?{urlencode(arguments)}")
            reply = json.load(connection.getresponse())
        assert reply["status"] == "success", (arguments, reply)
        return reply["data"]["result"]

    def now(self, query):
        return self._get("query", query=query)

    def drawn(self, query, instance=".*", operation=".*"):
        """The labels of each line that would rise above zero in Grafana."""
        query = query.replace("$__rate_interval", "1m").replace("$instance", instance).replace("$operation", operation)
        lines = self._get("query_range", query=query, start=self._began, end=time.time(), step=0.25)
        return [line["metric"] for line in lines if any(0 < float(value) < math.inf for _, value in line["values"])]

    def blank(self, names):
        """Those of the dashboard's queries that draw nothing, or lack a label that their legend names."""

        def is_filled(target):
            lines = self.drawn(target["expr"])
            labels = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
            return lines and all(labels <= set(line) for line in lines)

        return [name for name in names if not is_filled(QUERIES[name])]


@pytest.fixture(scope="module")
def watch(tool, read_yaml, tmp_path_factory, eventually):
    program = tool("prometheus")
    return lambda cleanup, target: Prometheus(
        cleanup,
        program,
        read_yaml("deploy/prometheus/prometheus.yml"),
        tmp_path_factory.mktemp("prometheus"),
        target,
        eventually,
    )


@pytest.fixture(scope="module")
def prometheus(watch):
    """It has seen a server on the CPU work, and that server is idle now."""
    with contextlib.ExitStack() as cleanup:
        server = cleanup.enter_context(SharingServer("cpu"))
        watching = watch(cleanup, server.addresses["metrics"])
        deadline = time.monotonic() + PATIENCE_SECONDS / 2
        with winnow.Client(server.target) as client:
            client.detect(np.zeros((1, 84, 8400), np.float32), "yolov8")
        with traffic(server):
            while watching.blank(ANYWHERE) and time.monotonic() < deadline:
                time.sleep(0.25)
        yield watching


def test_every_panel_that_needs_no_gpu_is_filled(prometheus):
    assert prometheus.blank(ANYWHERE) == []


def test_the_other_panels_are_blank_but_name_real_metrics(prometheus):
    assert prometheus.blank(ON_GPU) == ON_GPU
    for name in ON_GPU:
        for metric in re.findall(r"winnow_\w+", QUERIES[name]["expr"]):
            assert prometheus.now(metric), metric


def test_the_menus_filter_the_panels(prometheus):
    menus = {}
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
            menus[variable["name"]] = {series["metric"][label] for series in prometheus.now(metric)}
    assert menus["operation"] == {"nms", "reduce", "detect", "fuse"}
    (instance,) = menus["instance"]

    calls = QUERIES["Calls: {{method}}"]["expr"]
    assert prometheus.drawn(calls, instance, "(nms|detect)") == [{"method": "Detect"}, {"method": "Nms"}]
    assert [name for name in ANYWHERE if prometheus.drawn(QUERIES[name]["expr"], instance="another")] == []


def test_every_alert_has_something_to_compare(prometheus, read_yaml):
    (group,) = read_yaml("deploy/prometheus/alerts.yml")["groups"]
    for rule in group["rules"]:
        # With `bool`, a comparison keeps the series that fail it.
        assert prometheus.now(re.sub(r" (==|>) ", r" \1 bool ", rule["expr"])), rule["alert"]
    assert prometheus.now('ALERTS{severity="critical"}') == []


def test_the_autoscaler_gets_its_metric(prometheus, read_yaml):
    (rule,) = read_yaml("deploy/kubernetes/prometheus-adapter.values.yaml")["rules"]["custom"]
    wanted = read_yaml("deploy/kubernetes/autoscaler.yaml")["spec"]["metrics"][0]["pods"]["metric"]["name"]
    assert rule["name"]["as"] == wanted
    assert prometheus.now(rule["seriesQuery"])

    query = rule["metricsQuery"].replace("<<.GroupBy>>", "pod")
    assert prometheus.drawn(query.replace("<<.LabelMatchers>>", 'namespace="vision"')) == [{"pod": "winnow-0"}]
    (idle,) = prometheus.now(query.replace("<<.LabelMatchers>>", 'backend="cuda"'))
    assert idle["value"][1] == "0"


@pytest.mark.skipif("WINNOW_GPU_SCRAPES" not in os.environ, reason="needs WINNOW_GPU_SCRAPES; see scenario.py")
def test_every_panel_is_filled_by_scrapes_of_a_gpu(watch, cleanup, eventually):
    scrapes = [path.read_bytes() for path in sorted(Path(os.environ["WINNOW_GPU_SCRAPES"]).glob("*.txt"))]
    assert len(scrapes) > 1, "WINNOW_GPU_SCRAPES must name a folder that scenario.py has written"

    class Replay(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(scrapes.pop(0) if len(scrapes) > 1 else scrapes[0])

    replay = cleanup.enter_context(HTTPServer(("127.0.0.1", 0), Replay))
    threading.Thread(target=replay.serve_forever, daemon=True).start()
    cleanup.callback(replay.shutdown)
    prometheus = watch(cleanup, f"127.0.0.1:{replay.server_port}")
    eventually(lambda: len(scrapes) == 1)

    assert prometheus.blank(QUERIES) == []
    assert prometheus.drawn(QUERIES["CPU and GPU share: {{backend}}"]["expr"]) == [
        {"backend": "cpu"},
        {"backend": "cuda"},
    ]
