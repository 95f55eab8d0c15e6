"""The chart's alerts are those of deploy/prometheus, kept to one release."""

from pathlib import Path

import yaml
from chart import DEPLOY, Json, render, run


def alert_names(rules: Json) -> list[str]:
    return [rule["alert"] for group in rules["groups"] for rule in group["rules"]]


def chart_rules(*settings: str) -> Json:
    rules: Json = render("everything", *settings)["PrometheusRule/scoring-worker"]["spec"]
    return rules


def scraped_job() -> str:
    [endpoint] = render("everything")["PodMonitor/scoring-worker"]["spec"]["podMetricsEndpoints"]
    [job] = [each["replacement"] for each in endpoint["relabelings"] if each["targetLabel"] == "job"]
    return str(job)


def alert_tests(job: str) -> Json:
    """The tests of the alerts file, with every series coming from `job`."""
    suite: Json = yaml.safe_load((DEPLOY / "prometheus/alerts.test.yml").read_text())
    for test in suite["tests"]:
        for series in test["input_series"]:
            metric, _, labels = series["series"].partition("{")
            series["series"] = f'{metric}{{job="{job}",{labels or "}"}'
    return suite


def check(suite: Json, folder: Path) -> None:
    (folder / "alerts.yml").write_text(yaml.safe_dump(chart_rules()))
    (folder / "tests.yml").write_text(yaml.safe_dump(suite))
    run("promtool", "test", "rules", folder / "tests.yml")


def test_the_alerts_pass_the_tests_of_the_alerts_file(tmp_path: Path) -> None:
    job = scraped_job()
    suite = alert_tests(job)
    for test in suite["tests"]:
        for case in test["alert_rule_test"]:
            for alert in case["exp_alerts"]:
                alert["exp_labels"] |= {"job": job, "namespace": "games"}
    check(suite, tmp_path)


def test_another_fleet_neither_raises_an_alert_nor_hides_one(tmp_path: Path) -> None:
    suite = alert_tests("another fleet")
    no_worker = {
        "exp_labels": {"severity": "critical", "job": scraped_job(), "namespace": "games"},
        "exp_annotations": {"summary": "No worker can consume and store."},
    }
    for test in suite["tests"]:
        for case in test["alert_rule_test"]:
            case["exp_alerts"] = [no_worker] if case["alertname"] == "ScoringNoWorkerReady" else []
    check(suite, tmp_path)


def test_an_alert_can_be_left_out() -> None:
    names = alert_names(yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text()))
    assert alert_names(chart_rules()) == names
    names.remove("ScoringPaymentsMissing")
    assert alert_names(chart_rules("alerts.without={ScoringPaymentsMissing}")) == names
