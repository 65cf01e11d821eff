"""Each deployment file passes its own tool's checks, and agrees with the others and with the programs."""

import itertools
import json
import re
from pathlib import Path

import pytest
from bench.service.programs import ROOT, program
from bench.service.scrape import Scrape
from bench.service.server import SharingServer

DOCKERFILE = (ROOT / "Dockerfile").read_text()
IMAGE_PORTS = {name: int(port) for name, port in re.findall(r"(WINNOW_\w+)=0\.0\.0\.0:(\d+)", DOCKERFILE)}
DASHBOARD = ROOT / "deploy/grafana/dashboards/winnow.json"


@pytest.fixture(scope="module")
def compose(tool, output_of):
    """`compose("gpu")` gives the services of compose.yaml with compose.gpu.yaml."""

    def services(*overrides):
        files = [f"--file=compose.{name}.yaml" for name in overrides]
        command = [tool("docker-compose"), "--file=compose.yaml", *files, "--profile=load", "config", "--format=json"]
        return json.loads(output_of(*command))["services"]

    return services


@pytest.fixture(scope="module")
def manifests(tool, output_of, yaml):
    built = output_of(tool("kustomize"), "build", "deploy/kubernetes")
    return {manifest["kind"]: manifest for manifest in yaml.safe_load_all(built)}


def test_promtool_passes_the_configuration_and_the_rule_tests(tool, output_of):
    assert "4 rules found" in output_of(tool("promtool"), "check", "config", "deploy/prometheus/prometheus.yml")
    assert "SUCCESS" in output_of(tool("promtool"), "test", "rules", "deploy/prometheus/alerts_test.yml")


@pytest.mark.parametrize("overrides", [[], ["gpu"], ["replicas"], ["replicas", "gpu"]], ids=str)
def test_compose_is_private_pinned_and_whole(compose, overrides):
    services = compose(*overrides)
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert sorted(f"{port['host_ip']}:{port['published']}" for port in ports) == [
        "127.0.0.1:3000",
        "127.0.0.1:50051",
        "127.0.0.1:9090",
    ]
    assert ("nvidia" in json.dumps(services["winnow"].get("deploy"))) == ("gpu" in overrides)
    assert (services["winnow"].get("environment", {}).get("WINNOW_MISSING_GPU") == "fail") == ("gpu" in overrides)
    for name, service in services.items():
        assert re.fullmatch(r"winnow|.*:v?\d+\.\d+\.\d+", service["image"])
        assert name.startswith("load") or service["restart"] == "unless-stopped"
        assert all(Path(mount["source"]).exists() for mount in service.get("volumes", []) if mount["type"] == "bind")


def test_grafana_finds_the_dashboard_and_prometheus_finds_the_server(compose, read_yaml):
    services = compose()
    mounts = {Path(mount["target"]): Path(mount["source"]) for mount in services["grafana"]["volumes"]}
    home = Path(services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert mounts[home.parent] / home.name == DASHBOARD
    (provider,) = read_yaml("deploy/grafana/provisioning/dashboards/winnow.yaml")["providers"]
    assert Path(provider["options"]["path"]) == home.parent

    (source,) = read_yaml("deploy/grafana/provisioning/datasources/prometheus.yaml")["datasources"]
    prometheus = read_yaml("deploy/prometheus/prometheus.yml")
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"
    assert source["jsonData"]["timeInterval"] == prometheus["global"]["scrape_interval"]

    (discovery,) = prometheus["scrape_configs"][0]["dns_sd_configs"]
    assert "build" in services[discovery["names"][0]]
    assert discovery["port"] == IMAGE_PORTS["WINNOW_METRICS_LISTEN"]


@pytest.mark.parametrize("name", ["load", "load-shared"])
def test_the_load_profile_runs(compose, output_of, name):
    services = compose()
    load, socket = services[name], services["winnow"]["environment"]["WINNOW_SHARED_MEMORY_LISTEN"]
    with SharingServer("cpu") as server:
        command = [word.replace(socket, server.socket) for word in load["command"]]
        brief = ["--server", server.target, "--calls=20", "--warmup=0", "--variants=1", "--json"]
        assert json.loads(output_of(program(load["entrypoint"][-1]), *command, *brief))["ok"] == 20
        assert (server.scrape().total("input_bytes_total", via="reference") > 0) == (name == "load-shared")


def test_the_server_can_make_its_socket_and_the_sharing_client_can_open_it(compose):
    services = compose()
    folder = str(Path(services["winnow"]["environment"]["WINNOW_SHARED_MEMORY_LISTEN"]).parent)
    (servers,), (clients,) = services["winnow"]["volumes"], services["load-shared"]["volumes"]
    assert (servers["type"], servers["target"], servers.get("read_only", False)) == ("volume", folder, False)
    assert (clients["source"], clients["target"]) == (servers["source"], folder)

    user = re.search(r"^USER (\d+)", DOCKERFILE, re.MULTILINE)[1]
    assert f"install -d -o {user} -g {user} {folder}\n" in DOCKERFILE
    assert services["load-shared"]["user"] == user


def test_replicas_share_no_memory(compose):
    services = compose("replicas")
    assert "WINNOW_SHARED_MEMORY_LISTEN" not in services["winnow"]["environment"]
    assert services["load-shared"]["deploy"]["replicas"] == 0


def test_the_image_finds_a_mounted_driver_and_has_certificate_authorities():
    runtime = DOCKERFILE.rpartition("\nFROM ")[2].replace("\\\n", "")
    assert re.search(r"^ENV .*LD_LIBRARY_PATH=/usr/local/nvidia/lib64$", runtime, re.MULTILINE)
    assert re.search(r"apt-get install [^&]* ca-certificates ", runtime)


def test_every_variable_is_a_flag(output_of):
    files = [ROOT / "Dockerfile", *ROOT.glob("compose*.yaml"), *ROOT.glob("deploy/kubernetes/*")]
    # Not after -D, where it is an option of the build.
    used = {name for file in files for name in re.findall(r"\bWINNOW_\w+", file.read_text())}
    helps = "".join(output_of(program(name), "--help") for name in ["winnow-server", "winnow-loadgen"])
    assert "WINNOW_LISTEN" in used
    assert used <= set(re.findall(r"Env:(\w+)", helps))


def test_the_manual_lists_every_flag_and_metric(output_of, server):
    manual = (ROOT / "docs/operations.md").read_text()
    rows = "".join(re.findall(r"^\| (`[^|]*) \|", manual, re.MULTILINE))
    flags = set(re.findall(r"^ +(--[\w-]+).*Env:", output_of(program("winnow-server"), "--help"), re.MULTILINE))
    assert set(re.findall(r"--[\w-]+", rows)) == flags
    assert set(re.findall(r"winnow_\w+", rows)) == Scrape.of(server.metrics_target).metrics().keys()


def test_grafanas_own_model_knows_every_field_of_the_dashboard():
    pytest.importorskip("grafana_foundation_sdk")
    from grafana_foundation_sdk.cog import encoder, plugins
    from grafana_foundation_sdk.models.dashboard import Dashboard

    def lost(given, kept, path):
        if isinstance(given, dict) and isinstance(kept, dict):
            return [each for key in given for each in lost(given[key], kept.get(key), f"{path}.{key}")]
        if isinstance(given, list) and isinstance(kept, list):
            return lost(dict(enumerate(given)), dict(enumerate(kept)), path)
        return [] if given == kept else [path]

    plugins.register_default_plugins()
    given = json.loads(DASHBOARD.read_text())
    assert lost(given, json.loads(encoder.JSONEncoder().encode(Dashboard.from_json(given))), "") == []


def test_the_panels_fill_the_grid_without_overlap():
    panels = json.loads(DASHBOARD.read_text())["panels"]
    assert len({panel["id"] for panel in panels}) == len(panels)
    cells = sorted(
        (y, x)
        for at in (panel["gridPos"] for panel in panels)
        for y in range(at["y"], at["y"] + at["h"])
        for x in range(at["x"], at["x"] + at["w"])
    )
    assert cells == list(itertools.product(range(cells[-1][0] + 1), range(24)))


@pytest.mark.parametrize("version", ["1.27", "1.37"])
def test_the_manifests_fit_the_schema_of_kubernetes(manifests, version):
    validator = pytest.importorskip("kubernetes_validate")
    assert set(manifests) == {"Deployment", "Service", "PodDisruptionBudget", "HorizontalPodAutoscaler"}
    for manifest in manifests.values():
        validator.validate(manifest, version, strict=True)


def test_the_manifests_fit_the_image_and_the_server(manifests, client):
    template = manifests["Deployment"]["spec"]["template"]
    labels = template["metadata"]["labels"]
    assert manifests["Service"]["spec"]["selector"] == labels
    assert manifests["PodDisruptionBudget"]["spec"]["selector"] == {"matchLabels": labels}

    (container,) = template["spec"]["containers"]
    assert {port["containerPort"] for port in container["ports"]} == set(IMAGE_PORTS.values())
    for probe in ["startupProbe", "readinessProbe", "livenessProbe"]:
        assert container[probe]["grpc"]["port"] == IMAGE_PORTS["WINNOW_HEALTH_LISTEN"]

    variables = {variable["name"]: variable.get("value") for variable in container["env"]}
    assert (container["resources"]["limits"]["nvidia.com/gpu"], variables["WINNOW_MISSING_GPU"]) == (1, "fail")
    draining_seconds = float(variables["WINNOW_SHUTDOWN_GRACE_SECONDS"]) + client.info().limits.max_work_seconds + 10
    assert template["spec"]["terminationGracePeriodSeconds"] > draining_seconds
