"""The chart's commands, variables and files work with the real image and a real server."""

import json
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

import pytest
from chart import Failed, Json, containers_of, render, run
from node import Node, image

ROLES = ["worker", "operator", "game", "reader", "support"]
# The names that the values files use.
SERVER_NAMES = ["nats.nats", "nats-0.nats", "nats-1.nats"]
PAGE_KEY = "0123456789abcdef"
TLS = """
tls {
  cert_file: /etc/nats/server.crt, key_file: /etc/nats/server.key, ca_file: /etc/nats/ca.crt
  verify: true, handshake_first: true
}
"""


@pytest.fixture
def node(tmp_path: Path) -> Iterator[Node]:
    node = Node(tmp_path)
    node.secrets["scoring-worker"] = {"password": "worker_password"}
    node.secrets["scoring-operator"] = {"password": "operator_password"}
    node.secrets["page-keys"] = {"keys": f"ada:read:{PAGE_KEY}\n"}
    yield node
    node.close()


def make_certificates(folder: Path) -> None:
    """Makes an authority, and a certificate and a key for the server and for each role of the chart."""

    def make(name: str, *flags: str) -> None:
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", f"{folder / name}.key"]
        run("openssl", "req", "-x509", *key, "-subj", f"/CN={name}", "-out", f"{folder / name}.crt", *flags)

    make("ca")
    signed = ["-CA", f"{folder}/ca.crt", "-CAkey", f"{folder}/ca.key", "-addext", "basicConstraints=CA:FALSE"]
    make("server", *signed, "-addext", "subjectAltName=" + ",".join(f"DNS:{name}" for name in SERVER_NAMES))
    make("worker", *signed)
    make("operator", *signed)


def start_server(node: Node, folder: Path, namespace: str, settings: str) -> str:
    """Starts an empty server with the accounts that the worker prints. It sees `folder` as /etc/nats."""
    accounts = node.run(image("SCORING"), "accounts", "--namespace", namespace)
    for role in ROLES:
        accounts = re.sub(rf"\$SCORING_\w*{role.upper()}_PASSWORD", f"{role}_password", accounts)
    (folder / "nats.conf").write_text(f"http_port: 8222\n{settings}\n{accounts}")
    names = [f"--network-alias={name}" for name in SERVER_NAMES]
    return node.start(*names, f"--volume={folder}:/etc/nats:ro", image("NATS"), "--config=/etc/nats/nats.conf")


def fetch(node: Node, url: str) -> str:
    """Retries until the answer is 200."""
    deadline = time.monotonic() + 45
    while True:
        try:
            return node.run(image("BUSYBOX"), "wget", "-qO-", url)
        except Failed:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)


def get_page(node: Node, header: str) -> str:
    """Asks from another container, as any pod could."""
    return node.run(image("BUSYBOX"), "wget", "-qO-", f"--header={header}", "http://worker:9464/page/list")


def start_worker(node: Node, deployment: Json) -> str:
    """Returns once both probes pass."""
    [container] = containers_of(deployment)
    worker = node.start("--network-alias=worker", *node.arguments(deployment, container))
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    for probe in ["livenessProbe", "readinessProbe"]:
        request = container[probe]["httpGet"]
        fetch(node, f"http://worker:{ports[request['port']]}{request['path']}")
    return worker


def ask_as_operator(node: Node, objects: dict[str, Json], *command: str) -> Json:
    """Runs another command with the init job's connection."""
    init = objects["Job/scoring-init"]
    [container] = containers_of(init)
    answer: Json = json.loads(node.run(*node.arguments(init, container | {"args": [*command, "--json"]})))
    return answer


def test_the_least_values_score_a_guess(node: Node) -> None:
    objects = render("least", "init.replicas=1")
    start_server(node, node.new_folder(), "scoring", "jetstream {store_dir: /data}")
    node.run_job(objects["Job/scoring-init"])
    start_worker(node, objects["Deployment/scoring-worker"])
    assert ask_as_operator(node, objects, "submit", "--secret=ABCDEF", "--guess=BACDEF")["total"] == 560
    with pytest.raises(Failed, match="401"):
        get_page(node, "Host: localhost")


def test_a_release_with_everything_is_installed_watched_backed_up_and_restored(node: Node) -> None:
    scheduled = [f"scoring-backup-{minute}-abcde" for minute in (29000001, 29000002, 29000003)]
    objects = render("everything", "init.replicas=1", f"restore.file={scheduled[-1]}.backup")
    folder = node.new_folder()
    make_certificates(folder)
    node.secrets["authority"] = {"ca.crt": (folder / "ca.crt").read_text()}
    node.secrets["scoring-operator"] = {"other-key": "operator_password"}
    for role in ["worker", "operator"]:
        files = {f"tls.{ending}": (folder / f"{role}.{ending}").read_text() for ending in ["crt", "key"]}
        node.secrets[f"{role}-certificate"] = files
    settings = "jetstream {store_dir: /data, domain: hub}" + TLS

    # Install.
    server = start_server(node, folder, "eu-1", settings)
    node.run_job(objects["Job/scoring-init"])
    worker = start_worker(node, objects["Deployment/scoring-worker"])
    result = ask_as_operator(node, objects, "submit", "--id=g1", "--secret=ABCDEF", "--guess=BACDEF")
    assert result["total"] == 560

    # The page opens with the key alone.
    assert json.loads(get_page(node, f"Authorization: Bearer {PAGE_KEY}"))["total"] == 0
    with pytest.raises(Failed, match="401"):
        get_page(node, "Host: localhost")

    # Prometheus finds the metrics.
    [endpoint] = objects["PodMonitor/scoring-worker"]["spec"]["podMetricsEndpoints"]
    assert "scoring_ready 1" in fetch(node, f"http://worker:9464{endpoint['path']}")

    # KEDA finds the backlog, with no key.
    trigger = objects["ScaledObject/scoring-worker"]["spec"]["triggers"][0]["metadata"]
    metrics = fetch(node, trigger["url"].replace("scoring-worker.games.svc", "worker"))
    assert re.search(rf"^{trigger['valueLocation']} \d+$", metrics, re.MULTILINE)

    # The stream has the settings that init was given.
    report = json.loads(fetch(node, "http://nats.nats:8222/jsz?acc=SCORING_EU_1&streams=true&config=true"))
    [account] = report["account_details"]
    [stream] = [each for each in account["stream_detail"] if each["name"] == "EU-1_GUESSES"]
    assert stream["config"]["max_age"] == 7 * 24 * 3600 * 10**9
    assert stream["config"]["max_bytes"] == 20 * 2**20

    # Of three scheduled backups two stay, and so does all that is not an old leftover.
    not_ours = ["by-hand-abcde.backup", "other-backup-1-abcde.backup", ".unfinished-backup-new"]
    for name in [*not_ours, ".unfinished-backup-old"]:
        (node.backups / name).touch()
    os.utime(node.backups / ".unfinished-backup-old", (0, 0))
    for pod_name in scheduled:
        node.run_job(objects["CronJob/scoring-backup"], pod_name)
    kept = [name for pod in scheduled[1:] for name in [f"{pod}.backup", f".{pod}.backup.verified"]]
    assert {file.name for file in node.backups.iterdir()} == {*not_ours, *kept}

    # Restore to an empty server.
    run("docker", "stop", worker, server)
    start_server(node, folder, "eu-1", settings)
    node.run_job(objects["Job/scoring-restore"])
    node.run_job(objects["Job/scoring-init"])
    assert ask_as_operator(node, objects, "result", "g1") == result


def test_attempts_that_were_not_verified_take_no_backups_place(node: Node) -> None:
    cronjob = render("everything", "backup.keep=2")["CronJob/scoring-backup"]
    attempts = ["1-good", "2-bad", "3-good", "4-bad", "4-worse", "5-good", "5-worse"]
    for attempt in attempts:
        pod_name = f"scoring-backup-{attempt}"
        (node.backups / f"{pod_name}.backup").touch()
        if attempt.endswith("good"):
            node.run(*node.arguments(cronjob, containers_of(cronjob)[-1], pod_name))
    left = {file.stem.removeprefix("scoring-backup-") for file in node.backups.glob("*.backup")}
    assert left == set(attempts[2:])


@pytest.mark.parametrize("method", ["password", "token", "creds", "nkey", "none"])
def test_the_worker_knows_every_variable(node: Node, method: str) -> None:
    """It would pass over a misspelt one in silence."""
    objects = render("everything", f"logins.worker.method={method}")
    deployment = objects["Deployment/scoring-worker"]
    [container] = containers_of(deployment)
    known = set(re.findall(r"\b(?:NATS|SCORING)_\w+", node.run(image("SCORING"), *container["args"], "--help")))
    given = {each["name"] for each in container["env"]}
    assert given <= known

    logins = given & {"NATS_PASSWORD", "NATS_TOKEN", "NATS_CREDS", "NATS_NKEY"}
    assert logins == (set() if method == "none" else {f"NATS_{method.upper()}"})


@pytest.mark.parametrize("method", ["creds", "nkey"])
def test_a_login_file_is_where_its_variable_says(node: Node, method: str) -> None:
    deployment = render("least", f"logins.worker.method={method}")["Deployment/scoring-worker"]
    node.secrets["scoring-worker"] = {method: "the login"}
    [container] = containers_of(deployment)
    reader = container | {"image": "busybox", "args": ["sh", "-c", f'cat "$NATS_{method.upper()}"']}
    assert node.run(*node.arguments(deployment, reader)) == "the login"
