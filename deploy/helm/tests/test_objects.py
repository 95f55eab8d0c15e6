"""What the chart and the kustomize files render is valid, and its parts fit together."""

import shutil
from pathlib import Path

import kubernetes_validate  # type: ignore[import-untyped]
import pytest
import yaml
from chart import CHART, DEPLOY, HERE, Json, by_name, containers_of, pod_of, render, run
from cloudcoil.models.keda.v1alpha1 import ScaledObject
from cloudcoil.models.prometheus_operator.v1 import PodMonitor, PrometheusRule
from pydantic import BaseModel

# The oldest that Chart.yaml allows, and the newest that there are schemas for.
KUBERNETES_VERSIONS = ["1.27", "1.37"]
CUSTOM_KINDS: dict[str, type[BaseModel]] = {
    "ScaledObject": ScaledObject,
    "PodMonitor": PodMonitor,
    "PrometheusRule": PrometheusRule,
}
WORKLOADS = ["Deployment/scoring-worker", "Job/scoring-init", "Job/scoring-restore", "CronJob/scoring-backup"]


def validate(each: Json) -> None:
    if model := CUSTOM_KINDS.get(each["kind"]):
        # A model drops the fields that it does not know, so a misspelt one shows as a difference.
        assert model.model_validate(each).model_dump(mode="json", by_alias=True, exclude_unset=True) == each
    else:
        for version in KUBERNETES_VERSIONS:
            kubernetes_validate.validate(each, version, strict=True)


@pytest.mark.parametrize("values", ["least", "everything"])
def test_the_chart_passes_the_lint_and_the_schemas(values: str) -> None:
    run("helm", "lint", "--strict", CHART, f"--values={HERE / values}.yaml")
    for each in render(values).values():
        validate(each)


def kustomized() -> dict[str, Json]:
    command = ["kustomize", "build"] if shutil.which("kustomize") else ["kubectl", "kustomize"]
    return by_name(run(*command, DEPLOY / "kubernetes"))


def test_the_kustomize_files_pass_the_schemas() -> None:
    objects = kustomized()
    assert "Deployment/scoring-worker" in objects
    for each in objects.values():
        validate(each)


def test_the_schemas_catch_a_misspelt_field_in_every_kind() -> None:
    for each in render("everything").values():
        each["spec"]["misspelt"] = 1
        with pytest.raises((AssertionError, kubernetes_validate.ValidationError), match="misspelt|=="):
            validate(each)


def test_by_default_nothing_needs_an_operator_or_a_volume() -> None:
    objects = render("least")
    assert {each["kind"] for each in objects.values()} == {"Deployment", "Service", "PodDisruptionBudget", "Job"}
    assert objects["Deployment/scoring-worker"]["spec"]["replicas"] == 2


def test_each_selector_finds_this_releases_workers_and_no_other_pod() -> None:
    objects = render("everything")
    pods = {name: pod_of(objects[name]) for name in WORKLOADS}
    pods["another release"] = pod_of(render("everything", release="other")["Deployment/other-worker"])

    selectors = [objects["Service/scoring-worker"]["spec"]["selector"]]
    for kind in ["Deployment", "PodDisruptionBudget", "PodMonitor"]:
        selectors.append(objects[f"{kind}/scoring-worker"]["spec"]["selector"]["matchLabels"])
    for selector in selectors:
        found = [name for name, pod in pods.items() if selector.items() <= pod["metadata"]["labels"].items()]
        assert found == ["Deployment/scoring-worker"]


def test_every_pod_is_hardened_and_bounded() -> None:
    objects = render("everything")
    for name in WORKLOADS:
        assert pod_of(objects[name])["spec"]["securityContext"]["runAsNonRoot"]
        for container in containers_of(objects[name]):
            assert container["resources"]["limits"]["memory"]
            assert container["securityContext"] == {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            }


def test_workers_get_none_of_the_operators_secrets() -> None:
    objects = render("everything")
    assert "operator-certificate" in str(objects["Job/scoring-init"])
    for secret in ["scoring-operator", "operator-certificate"]:
        assert secret not in str(objects["Deployment/scoring-worker"])


def test_the_autoscaler_owns_the_replicas() -> None:
    objects = render("everything")
    assert "replicas" not in objects["Deployment/scoring-worker"]["spec"]
    scaler = objects["ScaledObject/scoring-worker"]["spec"]
    assert f"Deployment/{scaler['scaleTargetRef']['name']}" in objects
    trigger = scaler["triggers"][0]["metadata"]
    service = objects["Service/scoring-worker"]
    host = "{name}.{namespace}.svc".format(**service["metadata"])
    assert trigger["url"] == f"http://{host}:{service['spec']['ports'][0]['port']}/metrics"
    # Helm would print a number this large as 2e+06, which KEDA cannot read.
    assert trigger["targetValue"] == "2000000"


def test_a_restore_runs_before_init_and_never_on_an_upgrade() -> None:
    objects = render("everything")
    restore = objects["Job/scoring-restore"]["metadata"]["annotations"]
    init = objects["Job/scoring-init"]["metadata"]["annotations"]
    assert restore["helm.sh/hook"] == "pre-install"
    assert init["helm.sh/hook"] == "pre-install,pre-upgrade"
    assert int(restore["helm.sh/hook-weight"]) < int(init.get("helm.sh/hook-weight", 0))


def test_an_upgrade_stops_the_old_workers_first() -> None:
    for objects in [render("least"), kustomized()]:
        assert objects["Deployment/scoring-worker"]["spec"]["strategy"] == {"type": "Recreate"}


def test_workers_listen_on_both_families_and_take_their_keys_from_a_secret() -> None:
    def variables(objects: dict[str, Json]) -> dict[str, Json]:
        [worker] = containers_of(objects["Deployment/scoring-worker"])
        return {each["name"]: each for each in worker["env"]}

    assert variables(render("least"))["SCORING_HTTP"]["value"] == ":9464"
    assert "SCORING_HTTP_KEYS" not in variables(render("least"))
    for objects, secret in [
        (render("everything"), {"name": "page-keys", "key": "keys"}),
        (kustomized(), {"name": "scoring-http", "key": "keys", "optional": True}),
    ]:
        assert variables(objects)["SCORING_HTTP_KEYS"]["valueFrom"] == {"secretKeyRef": secret}


def test_the_webhook_comes_from_a_secret() -> None:
    [worker] = containers_of(render("least", "worker.webhookSecret=hook")["Deployment/scoring-worker"])
    sources = {each["name"]: each.get("valueFrom") for each in worker["env"]}
    assert sources["SCORING_WEBHOOK"] == {"secretKeyRef": {"name": "hook", "key": "url"}}
    assert sources["SCORING_WEBHOOK_SECRET"] == {"secretKeyRef": {"name": "hook", "key": "secret"}}


@pytest.mark.parametrize(("page", "path"), [("false", "/v1"), ("true", "/")])
def test_the_ingress_leads_over_tls_to_the_workers_that_are_ready(page: str, path: str) -> None:
    objects = render("everything", f"ingress.page={page}")
    ingress = objects["Ingress/scoring-api"]["spec"]
    [route] = ingress["rules"][0]["http"]["paths"]
    assert route["path"] == path
    assert ingress["tls"] == [{"hosts": [ingress["rules"][0]["host"]], "secretName": "scores-tls"}]
    service = objects[f"Service/{route['backend']['service']['name']}"]["spec"]
    assert service["selector"] == objects["Service/scoring-worker"]["spec"]["selector"]
    assert "publishNotReadyAddresses" not in service


def test_the_jobs_have_annotations_that_the_workers_lack() -> None:
    objects = render("everything")
    backup = objects["CronJob/scoring-backup"]["spec"]["jobTemplate"]
    for job in [objects["Job/scoring-init"], objects["Job/scoring-restore"], backup]:
        assert job["metadata"]["annotations"]["owner"] == "operations"
        assert pod_of(job)["metadata"]["annotations"] == {"sidecar.istio.io/inject": "false", "note": "job"}
    assert pod_of(objects["Deployment/scoring-worker"])["metadata"]["annotations"] == {"note": "true"}


def test_a_parent_chart_turns_it_on_and_off(tmp_path: Path) -> None:
    dependency = {"name": "scoring-worker", "version": "*", "alias": "scores", "condition": "scores.enabled"}
    parent = {"apiVersion": "v2", "name": "studio", "version": "1.0.0", "dependencies": [dependency]}
    values = {"global": {"region": "eu"}, "scores": yaml.safe_load((HERE / "everything.yaml").read_text())}
    (tmp_path / "Chart.yaml").write_text(yaml.dump(parent))
    (tmp_path / "values.yaml").write_text(yaml.dump(values))
    shutil.copytree(CHART, tmp_path / "charts" / CHART.name)

    def objects(enabled: str) -> set[str]:
        return set(by_name(run("helm", "template", "scoring", tmp_path, f"--set=scores.enabled={enabled}")))

    assert objects("true") == set(render("everything"))
    assert objects("false") == set()


def test_with_keep_0_the_last_step_of_a_backup_is_to_verify_it() -> None:
    cronjob = render("everything", "backup.keep=0")["CronJob/scoring-backup"]
    pod = pod_of(cronjob)["spec"]
    assert [each["name"] for each in pod["initContainers"]] == ["backup"]
    assert [each["name"] for each in pod["containers"]] == ["verify"]


def test_the_packaged_chart_renders_the_same(tmp_path: Path) -> None:
    run("helm", "package", CHART, "--destination", tmp_path)
    [package] = tmp_path.iterdir()
    assert render("everything", chart=package) == render("everything")
