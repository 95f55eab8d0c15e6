# promtool test rules alerts.test.yml
# Each alert has a case in which it fires, and near misses in which it must not. Samples are a minute apart.
rule_files: [alerts.yml]

tests:
  - name: one ready worker is enough, and none is not
    interval: 1m
    input_series:
      - {series: 'scoring_ready{instance="a"}', values: 0x20}
      - {series: 'scoring_ready{instance="b"}', values: 1x9 0x10}
    alert_rule_test:
      - {alertname: ScoringNoWorkerReady, eval_time: 9m, exp_alerts: []}
      - {alertname: ScoringNoWorkerReady, eval_time: 11m, exp_alerts: []}
      - alertname: ScoringNoWorkerReady
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No worker can consume and store.}

  - name: the last worker vanishes
    interval: 1m
    input_series:
      - {series: 'scoring_ready{instance="a"}', values: 1x4 stale}
    alert_rule_test:
      - {alertname: ScoringNoWorkerReady, eval_time: 4m, exp_alerts: []}
      - alertname: ScoringNoWorkerReady
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No worker can consume and store.}

  - name: the referee changes, and later there is none
    interval: 1m
    input_series:
      - {series: 'scoring_referee{instance="a"}', values: 1x2 0x12}
      - {series: 'scoring_referee{instance="b"}', values: 0x3 1x5 0x5}
    alert_rule_test:
      - {alertname: ScoringNoReferee, eval_time: 3m, exp_alerts: []}
      - {alertname: ScoringNoReferee, eval_time: 9m, exp_alerts: []}
      - alertname: ScoringNoReferee
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No worker is the referee, so no guess, command or deadline is decided."}

  - name: one worker keeps taking over, and another does so twice
    interval: 1m
    input_series:
      - {series: 'scoring_takeovers_total{instance="a"}', values: 0x10 1+1x10}
      - {series: 'scoring_takeovers_total{instance="b"}', values: 0x12 1 2x7}
    alert_rule_test:
      - {alertname: ScoringRefereeFlapping, eval_time: 12m, exp_alerts: []}
      - alertname: ScoringRefereeFlapping
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a keeps taking over as the referee, and play pauses each time."}

  - name: the workers' ages are not added up
    interval: 1m
    input_series:
      - {series: 'scoring_oldest_waiting_seconds{instance="a"}', values: 40x9 120x10}
      - {series: 'scoring_oldest_waiting_seconds{instance="b"}', values: 40x9 120x10}
    alert_rule_test:
      - {alertname: ScoringBacklogOld, eval_time: 9m, exp_alerts: []}
      - {alertname: ScoringBacklogOld, eval_time: 14m, exp_alerts: []}
      - alertname: ScoringBacklogOld
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The oldest guess has waited 2m 0s.}

  - name: a guess passes half the horizon
    interval: 1m
    input_series:
      - {series: 'scoring_oldest_waiting_seconds{instance="a"}', values: 0+60x20}
      - {series: 'scoring_horizon_seconds{instance="a"}', values: 1200x20}
    alert_rule_test:
      - {alertname: ScoringGuessesNearExpiry, eval_time: 10m, exp_alerts: []}
      - alertname: ScoringGuessesNearExpiry
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: An unscored guess is 75% of the way to expiring.}

  - name: nothing expires without a horizon
    interval: 1m
    input_series:
      - {series: 'scoring_oldest_waiting_seconds{instance="a"}', values: 0+60x20}
      - {series: 'scoring_horizon_seconds{instance="a"}', values: 0x20}
    alert_rule_test:
      - {alertname: ScoringGuessesNearExpiry, eval_time: 15m, exp_alerts: []}

  - name: a burst of retries, then retries that go on
    interval: 1m
    input_series:
      - {series: 'scoring_retries_total{instance="a"}', values: 0 500x9 510+10x10}
    alert_rule_test:
      - {alertname: ScoringWritesFailing, eval_time: 2m, exp_alerts: []}
      - {alertname: ScoringWritesFailing, eval_time: 6m, exp_alerts: []}
      - {alertname: ScoringWritesFailing, eval_time: 14m, exp_alerts: []}
      - alertname: ScoringWritesFailing
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The broker keeps refusing writes, or not answering them."}

  - name: only the streams that are nearly full, and each only once
    interval: 1m
    input_series:
      - {series: 'scoring_stream_fill_ratio{instance="a", stream="SCORING_GUESSES"}', values: 0.7x9 0.9x10}
      - {series: 'scoring_stream_fill_ratio{instance="b", stream="SCORING_GUESSES"}', values: 0.7x9 0.9x10}
      - {series: 'scoring_stream_fill_ratio{instance="a", stream="SCORING_RESULTS"}', values: 0x9 0.85x10}
      - {series: 'scoring_stream_fill_ratio{instance="a", stream="SCORING_BOOKS"}', values: 0x20}
    alert_rule_test:
      - {alertname: ScoringStreamNearLimit, eval_time: 9m, exp_alerts: []}
      - {alertname: ScoringStreamNearLimit, eval_time: 14m, exp_alerts: []}
      - alertname: ScoringStreamNearLimit
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, stream: SCORING_GUESSES}
            exp_annotations:
              summary: SCORING_GUESSES is at 90% of its limit. Once full, it stops commands and deadlines too.
          - exp_labels: {severity: warning, stream: SCORING_RESULTS}
            exp_annotations: {summary: SCORING_RESULTS is at 85% of its limit.}

  - name: a quarter of the guesses are rejected
    interval: 1m
    input_series:
      - {series: 'scoring_outcomes_total{outcome="scored"}', values: 0+180x20}
      - {series: 'scoring_outcomes_total{outcome="rejected", code="malformed"}', values: 0+60x20}
    alert_rule_test:
      - {alertname: ScoringRejectionsHigh, eval_time: 9m, exp_alerts: []}
      - alertname: ScoringRejectionsHigh
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 25% of guesses are rejected.}

  - name: many rejections, but a small share
    interval: 1m
    input_series:
      - {series: 'scoring_outcomes_total{outcome="scored"}', values: 0+6000x20}
      - {series: 'scoring_outcomes_total{outcome="rejected", code="malformed"}', values: 0+60x20}
    alert_rule_test:
      - {alertname: ScoringRejectionsHigh, eval_time: 15m, exp_alerts: []}

  - name: a large share, but few rejections
    interval: 1m
    input_series:
      - {series: 'scoring_outcomes_total{outcome="scored"}', values: 0+1x20}
      - {series: 'scoring_outcomes_total{outcome="rejected", code="malformed"}', values: 0+1x20}
    alert_rule_test:
      - {alertname: ScoringRejectionsHigh, eval_time: 15m, exp_alerts: []}

  - name: one worker flaps, and another follows a rolling restart
    interval: 1m
    input_series:
      - {series: 'scoring_reconnects_total{instance="a"}', values: 0x10 1+1x10}
      - {series: 'scoring_reconnects_total{instance="b"}', values: 0x12 1 2 3x6}
    alert_rule_test:
      - {alertname: ScoringReconnecting, eval_time: 12m, exp_alerts: []}
      - alertname: ScoringReconnecting
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a keeps losing its connection.}

  - name: a loss is reported once, for an hour after the latest
    interval: 1m
    input_series:
      - {series: 'scoring_last_loss_timestamp_seconds{instance="a", stream="SCORING_RESULTS"}', values: _x5 300x69 4500x20}
      - {series: 'scoring_last_loss_timestamp_seconds{instance="b", stream="SCORING_RESULTS"}', values: _x5 300x90}
    alert_rule_test:
      - {alertname: ScoringStreamWentBack, eval_time: 4m, exp_alerts: []}
      - alertname: ScoringStreamWentBack
        eval_time: 6m
        exp_alerts: &went_back
          - exp_labels: {severity: warning, stream: SCORING_RESULTS}
            exp_annotations: {summary: "SCORING_RESULTS went back, as after a power loss."}
      - {alertname: ScoringStreamWentBack, eval_time: 64m, exp_alerts: *went_back}
      - {alertname: ScoringStreamWentBack, eval_time: 66m, exp_alerts: []}
      - {alertname: ScoringStreamWentBack, eval_time: 80m, exp_alerts: *went_back}

  - name: neither a review nor a hold that lifts at once, but those that last
    interval: 1m
    input_series:
      - {series: 'scoring_held_games{instance="a", code="review"}', values: 7x20}
      - {series: 'scoring_held_games{instance="a", code="incomplete"}', values: 0 1 0x7 2x10}
      - {series: 'scoring_held_games{instance="b", code="incomplete"}', values: 0 1 0x7 2x10}
      - {series: 'scoring_held_games{instance="a", code="restored"}', values: 0x9 3x10}
    alert_rule_test:
      - {alertname: ScoringGamesHeld, eval_time: 1m, exp_alerts: []}
      - {alertname: ScoringGamesHeld, eval_time: 9m, exp_alerts: []}
      - alertname: ScoringGamesHeld
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: warning, code: incomplete}
            exp_annotations: {summary: "Games held as incomplete: 2."}
          - exp_labels: {severity: warning, code: restored}
            exp_annotations: {summary: "Games held as restored: 3."}

  - name: a game is replayed at once, and another stays set aside
    interval: 1m
    input_series:
      - {series: 'scoring_unreadable_games{instance="a"}', values: 0x8 1 0 1x10}
      - {series: 'scoring_unreadable_games{instance="b"}', values: 0x8 1 0 1x10}
    alert_rule_test:
      - {alertname: ScoringGamesUnreadable, eval_time: 9m, exp_alerts: []}
      - {alertname: ScoringGamesUnreadable, eval_time: 11m, exp_alerts: []}
      - alertname: ScoringGamesUnreadable
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Games that are set aside, and neither play nor pay: 1."}

  - name: storage is full, and is then freed
    interval: 1m
    input_series:
      - {series: 'scoring_storage_full{instance="a"}', values: 0x4 1x4 0x5}
    alert_rule_test:
      - {alertname: ScoringStorageFull, eval_time: 4m, exp_alerts: []}
      - {alertname: ScoringStorageFull, eval_time: 11m, exp_alerts: []}
      - alertname: ScoringStorageFull
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The server's or the account's storage is full."}

  - name: the account's storage fills
    interval: 1m
    input_series:
      - {series: 'scoring_account_fill_ratio{instance="a"}', values: 0.7x9 0.9x10}
      - {series: 'scoring_account_fill_ratio{instance="b"}', values: 0.7x9 0.9x10}
      - {series: 'scoring_server_fill_ratio{instance="a"}', values: 0x20}
    alert_rule_test:
      - {alertname: ScoringStorageNearLimit, eval_time: 9m, exp_alerts: []}
      - {alertname: ScoringStorageNearLimit, eval_time: 14m, exp_alerts: []}
      - alertname: ScoringStorageNearLimit
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The account's or a server's storage is at 90% of its limit."}

  - name: a server's storage fills
    interval: 1m
    input_series:
      - {series: 'scoring_account_fill_ratio{instance="a"}', values: 0x20}
      - {series: 'scoring_server_fill_ratio{instance="a"}', values: 0.7x9 0.85x10}
    alert_rule_test:
      - {alertname: ScoringStorageNearLimit, eval_time: 9m, exp_alerts: []}
      - alertname: ScoringStorageNearLimit
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The account's or a server's storage is at 85% of its limit."}

  - name: an election is passed over, and one worker's lasting silence is not
    interval: 1m
    input_series:
      - {series: 'scoring_pulls_unanswered_seconds{instance="a"}', values: 0 8 0 0 30 90 150 0}
      - {series: 'scoring_pulls_unanswered_seconds{instance="b"}', values: 0x7}
    alert_rule_test:
      - {alertname: ScoringPullsUnanswered, eval_time: 1m, exp_alerts: []}
      - {alertname: ScoringPullsUnanswered, eval_time: 4m, exp_alerts: []}
      - {alertname: ScoringPullsUnanswered, eval_time: 7m, exp_alerts: []}
      - alertname: ScoringPullsUnanswered
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a is connected, and gets no answer to its pulls."}

  - name: payments is deleted
    interval: 1m
    input_series:
      - {series: 'scoring_payments_missing{instance="a"}', values: 0 1 0x7 1x10}
    alert_rule_test:
      - {alertname: ScoringPaymentsMissing, eval_time: 1m, exp_alerts: []}
      - {alertname: ScoringPaymentsMissing, eval_time: 14m, exp_alerts: []}
      - alertname: ScoringPaymentsMissing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "There is no consumer named payments."}

  - name: the webhook fails once, and later until it is mended
    interval: 1m
    input_series:
      - {series: 'scoring_webhook_failures_total{instance="a"}', values: 0 1x8 2+1x4 6x3}
      - {series: 'scoring_oldest_unpaid_seconds{instance="a"}', values: 0x9 30+60x4 0x3}
    alert_rule_test:
      - {alertname: ScoringWebhookFailing, eval_time: 2m, exp_alerts: []}
      - {alertname: ScoringWebhookFailing, eval_time: 16m, exp_alerts: []}
      - alertname: ScoringWebhookFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The webhook's receiver does not accept a settled game's transfers."}

  - name: the service that pays stops, and starts again
    interval: 1m
    input_series:
      - {series: 'scoring_oldest_unpaid_seconds{instance="a"}', values: 0+60x7 0}
      - {series: 'scoring_oldest_unpaid_seconds{instance="b"}', values: 0+60x7 0}
    alert_rule_test:
      - {alertname: ScoringSettlementUnread, eval_time: 4m, exp_alerts: []}
      - {alertname: ScoringSettlementUnread, eval_time: 8m, exp_alerts: []}
      - alertname: ScoringSettlementUnread
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "A settlement has waited 6m 0s to be paid."}

  - name: a deadline passes, and the game stays open
    interval: 1m
    input_series:
      - {series: 'scoring_oldest_overdue_seconds{instance="a"}', values: 0 5 0 0+60x5 0}
    alert_rule_test:
      - {alertname: ScoringGameOverdue, eval_time: 1m, exp_alerts: []}
      - {alertname: ScoringGameOverdue, eval_time: 4m, exp_alerts: []}
      - {alertname: ScoringGameOverdue, eval_time: 9m, exp_alerts: []}
      - alertname: ScoringGameOverdue
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "A game is still open 4m 0s after its deadline."}

  - name: a consumer keeps a game from being archived
    interval: 1m
    input_series:
      - {series: 'scoring_oldest_unarchived_seconds{instance="a"}', values: 3000 7200x8 0}
    alert_rule_test:
      - {alertname: ScoringArchivingBehind, eval_time: 4m, exp_alerts: []}
      - {alertname: ScoringArchivingBehind, eval_time: 10m, exp_alerts: []}
      - alertname: ScoringArchivingBehind
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Archiving is 2h 0m 0s behind, so the servers' memory grows."}

  - name: a server restarts, and later stays away
    interval: 1m
    input_series:
      - {series: 'scoring_lost_replicas{instance="a", stream="workers"}', values: 0 1 1 0x6 1x10}
      - {series: 'scoring_lost_replicas{instance="a", stream="SCORING_GUESSES"}', values: 0x20}
    alert_rule_test:
      - {alertname: ScoringReplicaLost, eval_time: 2m, exp_alerts: []}
      - {alertname: ScoringReplicaLost, eval_time: 14m, exp_alerts: []}
      - alertname: ScoringReplicaLost
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "A stream or the consumer has lost a replica."}

  - name: requests that are refused for their own sake, and then for the broker's
    interval: 1m
    input_series:
      - {series: 'scoring_api_requests_total{instance="a", outcome="ok"}', values: 0+60x20}
      - {series: 'scoring_api_requests_total{instance="a", outcome="refused"}', values: 0+60x20}
      - {series: 'scoring_api_requests_total{instance="a", outcome="unavailable"}', values: 0x9 120+120x10}
    alert_rule_test:
      - {alertname: ScoringApiRefusing, eval_time: 9m, exp_alerts: []}
      - {alertname: ScoringApiRefusing, eval_time: 13m, exp_alerts: []}
      - alertname: ScoringApiRefusing
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "50% of API requests get unavailable."}

  - name: a few slow requests, and then many
    interval: 1m
    input_series:
      - {series: 'scoring_api_seconds_bucket{instance="a", le="1.0"}', values: 0+95x9 905+50x10}
      - {series: 'scoring_api_seconds_bucket{instance="a", le="2.5"}', values: 0+100x20}
      - {series: 'scoring_api_seconds_bucket{instance="a", le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - {alertname: ScoringApiSlow, eval_time: 9m, exp_alerts: []}
      - {alertname: ScoringApiSlow, eval_time: 13m, exp_alerts: []}
      - alertname: ScoringApiSlow
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Over a tenth of API requests take more than a second."}
