"""Renders the chart with Helm."""

import subprocess
from pathlib import Path
from typing import Any

import yaml

HERE = Path(__file__).parent
CHART = HERE.parent / "scoring-worker"
DEPLOY = HERE.parent.parent

Json = dict[str, Any]


class Failed(Exception):
    """A command did not exit with 0. The message has what it printed."""


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    if done.returncode != 0:
        raise Failed(done.stdout + done.stderr)
    return done.stdout


def render(values: str, *settings: str, release: str = "scoring", chart: Path = CHART) -> dict[str, Json]:
    """The objects, by names such as `Job/scoring-init`. `values` names a file here, and each setting is a --set."""
    flags = [f"--set={setting}" for setting in settings]
    text = run("helm", "template", release, chart, "--namespace=games", f"--values={HERE / values}.yaml", *flags)
    return by_name(text)


def by_name(text: str) -> dict[str, Json]:
    objects = [each for each in yaml.safe_load_all(text) if each]
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in objects}


def pod_of(workload: Json) -> Json:
    """The pod template of a Deployment, a Job or a CronJob."""
    job_or_deployment = workload["spec"].get("jobTemplate", workload)
    template: Json = job_or_deployment["spec"]["template"]
    return template


def containers_of(workload: Json) -> list[Json]:
    """In the order in which they start."""
    spec = pod_of(workload)["spec"]
    return [*spec.get("initContainers", []), *spec["containers"]]
