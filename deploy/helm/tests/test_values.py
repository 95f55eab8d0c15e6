"""A bad value is refused, with an error that names it."""

import pytest
from chart import Failed, render


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("image.repository=", "image.repository is not set"),
        ("image.repository=scoring-worker:1.0", "repository"),
        ("nats.url=", "nats.url is not set"),
        ("nats.url=http://nats:4222", "url"),
        ("nats.url=nats://worker:password@nats:4222", "nats.url has a login in it"),
        ("nats.namespace=eu.1", "namespace"),
        ("logins.worker.method=magic", "method"),
        ("enabled=false", "only as the `condition`"),
        ("worker.httpKeysSecret=ada:read:0123456789abcdef", "httpKeysSecret"),
        (r"jobs.annotations.helm\.sh/hook=post-install", "jobs.annotations has helm.sh/hook"),
        ("worker.httpKeysSecret=", "ingress.enabled needs worker.httpKeysSecret"),
        ("worker.webhookSecret=whsec_ABC", "webhookSecret"),
        ("ingress.host=", "ingress.host is not set"),
        ("ingress.host=https://scores.example.com", "host"),
        ("worker.replica=3", "replica"),
        ("autoscalling.enabled=true", "autoscalling"),
        ("disruptionBudget.maxUnavailable=0", "maxUnavailable"),
        ("init.replicas=6", "replicas"),
        ("init.horizon=7", "horizon"),
        ("init.archiveAfter=soon", "archiveAfter"),
        ("init.maxGuessBytes=large", "maxGuessBytes"),
        ("autoscaling.minReplicas=0", "minReplicas"),
        ("autoscaling.minReplicas=9", "minReplicas is more than autoscaling.maxReplicas"),
        # Some alerts take a rate over two minutes, which needs two samples.
        ("podMonitor.interval=5m", "interval"),
        ("podMonitor.enabled=false", "alerts.enabled needs podMonitor.enabled"),
        ("alerts.without={ScoringTypo}", "ScoringTypo, which is not the name of an alert"),
        ("backup.claim=", "backup.claim is not set"),
        ("backup.schedule=daily", "schedule"),
        ("backup.keep=-1", "keep"),
        ("restore.file=../elsewhere", "file"),
        (f"fullnameOverride={'a' * 42}", "at most 41"),
    ],
)
def test_a_bad_value_is_refused(setting: str, words: str) -> None:
    with pytest.raises(Failed) as refusal:
        render("everything", setting)
    # Helm's remarks before the error have paths in them, which could hold any word.
    assert words in str(refusal.value).partition("Error:")[2]


@pytest.mark.parametrize(
    "setting",
    [
        "image.repository=localhost:5000/games/scoring-worker",
        f"image.tag=1.0@sha256:{'0' * 64}",
        r"nats.url=a:4222\,b:4222",
        "nats.url=wss://nats/path",
        "init.horizon=1d12h",
        "backup.schedule=@hourly",
        "logins.worker.method=creds",
        # An upgrade is given the values that were saved for the release before.
        "autoscaling.monitoringEndpoint=nats:8222,autoscaling.useHttps=false,autoscaling.account=SCORING",
    ],
)
def test_a_less_usual_value_is_accepted(setting: str) -> None:
    assert render("everything", setting)
