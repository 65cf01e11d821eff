import json
import shutil
import subprocess

import pytest

import winnow

TOKEN, OTHER_TOKEN = "right-0123456789abcdef", "wrong-0123456789abcdef"


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    """A folder of two tokens, and of certificates: `ca` has signed `server` and `client`, but not `stranger`."""
    if shutil.which("openssl") is None:
        pytest.skip("needs openssl")
    folder = tmp_path_factory.mktemp("secrets")
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    signed += " -addext subjectAltName=IP:127.0.0.1,DNS:replica.test"
    for name, signing in {"ca": "", "stranger": "", "server": signed, "client": signed}.items():
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
        command += f" -subj /CN={name} -keyout {name}.key -out {name}.pem {signing}"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    locking = "openssl pkey -in server.key -aes128 -passout pass:secret -out locked.key"
    subprocess.run(locking.split(), cwd=folder, check=True, capture_output=True)
    (folder / "token").write_text(TOKEN + "\n")
    (folder / "other-token").write_text(OTHER_TOKEN + "\n")
    return folder


@pytest.fixture
def nms(run, pair_csv):
    """The kept rows, or None if the call failed."""

    def call(server, *flags):
        done = run("winnow", "nms", pair_csv, "--json", "--server", server.target, *flags)
        assert done.returncode in (0, 1)
        return json.loads(done.stdout)["indices"] if done.returncode == 0 else None

    return call


def identity(secrets, name):
    return "--tls-cert", secrets / f"{name}.pem", "--tls-key", secrets / f"{name}.key"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ("server.pem client.key", "--tls-key is not the key of --tls-cert"),
        ("server.key server.pem", "server.key holds no certificate"),
        ("server.pem server.pem", "server.pem holds no private key"),
        ("server.pem locked.key", "an encrypted one"),
        ("server.pem server.key ca.key", "ca.key holds no certificate"),
    ],
)
def test_a_server_does_not_start_with_tls_files_that_cannot_work(refusal, secrets, files, words):
    names = zip(("--tls-cert", "--tls-key", "--tls-client-ca"), files.split(), strict=False)
    flags = [each for flag, name in names for each in (flag, secrets / name)]
    assert words in refusal(*flags)


def test_tls(serve, run, nms, secrets):
    server = serve(*identity(secrets, "server"), backend="cpu")
    trust = "--tls-ca", secrets / "ca.pem"
    assert nms(server, *trust) == [0, 2]
    assert run("winnow", "health", "--server", server.target, *trust).returncode == 0
    assert nms(server) is None
    assert nms(server, "--tls-ca", secrets / "stranger.pem") is None


@pytest.mark.parametrize("form", ["{},{}", "{} , {}", "ipv4:{},{}", "{},[::ffff:127.0.0.1]:{port}"])
def test_tls_to_a_list_expects_its_first_host(serve, run, load, secrets, form):
    first, second = (serve(*identity(secrets, "server"), backend="cpu") for _ in range(2))
    target = form.format(first.target, second.target, port=second.target.rpartition(":")[2])
    assert run("winnow", "health", "--server", target, "--tls-ca", secrets / "ca.pem").stdout == "SERVING\n"
    with winnow.Client(target, tls_ca=secrets / "ca.pem") as client:
        assert client.health()
    idle = second.scrape()
    load(target, duration=60, tls_ca=secrets / "ca.pem", variants=1)
    assert second.await_gain(idle, "nms_frames_total", 1)


def test_the_name_in_the_certificate_can_be_given(serve, run, load, secrets):
    server = serve(*identity(secrets, "server"), backend="cpu")
    alone = server.target.replace("127.0.0.1", "localhost")  # Which the certificate does not name.
    for target in alone, f"{alone},{server.target}":
        for name, status in [(None, 1), ("other.test", 1), ("replica.test", 0)]:
            naming = ["--tls-server-name", name] if name else []
            assert (
                run("winnow", "health", "--server", target, "--tls-ca", secrets / "ca.pem", *naming).returncode
                == status
            )
    flags = {"tls_ca": secrets / "ca.pem", "tls_server_name": "replica.test", "variants": 1}
    assert load(alone, duration=60, calls=3, stream=True, **flags).finish().checked()["ok"] == 3


def test_a_servers_name_turns_tls_on(run, server):
    done = run("winnow", "health", "--server", server.target, "--tls-server-name", "replica.test")
    assert (done.returncode, "TLS settings" in done.stderr) == (1, True)


def test_mutual_tls(serve, nms, secrets):
    server = serve(*identity(secrets, "server"), "--tls-client-ca", secrets / "ca.pem", backend="cpu")
    trust = "--tls-ca", secrets / "ca.pem"
    assert nms(server, *trust, *identity(secrets, "client")) == [0, 2]
    assert nms(server, *trust) is None
    assert nms(server, *trust, *identity(secrets, "stranger")) is None


def test_a_token_guards_all_but_health_and_is_never_shown(serve, run, load, nms, secrets, pair_csv):
    server = serve("--token-file", secrets / "token", "--log-level", "debug", backend="cpu")
    assert nms(server, "--token-file", secrets / "token") == [0, 2]
    assert load(server.target, duration=60, calls=3, stream=True, token_file=secrets / "token").finish().checked()
    assert run("winnow", "health", "--server", server.target).returncode == 0

    shown = ""
    for command in (["nms", pair_csv], ["reduce", pair_csv, "--op", "sum"], ["info"]):
        for token in ([], ["--token-file", secrets / "other-token"]):
            done = run("winnow", *command, "--server", server.target, *token)
            assert (done.returncode, done.stdout) == (1, "")
            assert "token" in done.stderr
            shown += done.stderr
    assert server.scrape().total("calls_total", code="UNAUTHENTICATED") == 6
    assert "UNAUTHENTICATED" in server.log()
    shown += server.log() + server.scrape().text
    assert TOKEN not in shown
    assert OTHER_TOKEN not in shown


def test_the_health_address_needs_no_secret_and_serves_nothing_else(serve, run, secrets, pair_csv):
    locks = *identity(secrets, "server"), "--tls-client-ca", secrets / "ca.pem", "--token-file", secrets / "token"
    server = serve(*locks, "--health-listen", "127.0.0.1:0", "--shutdown-grace-seconds", 3600, backend="cpu")
    probe = "--server", server.addresses["health"]
    assert run("winnow", "health", *probe).stdout == "SERVING\n"
    assert run("winnow", "nms", pair_csv, *probe, "--token-file", secrets / "token").returncode == 1
    assert run("winnow", "info", *probe).returncode == 1

    server.process.terminate()
    assert any(run("winnow", "health", *probe).stdout == "NOT_SERVING\n" for _ in range(1000))
    assert run("winnow", "health", "--liveness", *probe).returncode == 0
