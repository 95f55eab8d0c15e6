# docs/operations.md says what to do about each alert.
#
# Every worker reports the backlog, the ages and the streams of the whole namespace, so those take max, not sum.
# The rules assume one namespace. For several, copy the group and select each fleet by its job label.
groups:
  - name: scoring
    rules:
      - alert: ScoringNoWorkerReady
        # absent() also covers there being no worker to scrape, when every other rule is blind.
        expr: absent(scoring_ready == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker can consume and store.

      - alert: ScoringNoReferee
        # A takeover takes seconds. With no worker to scrape, the rule above fires in its place.
        expr: max(scoring_referee) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No worker is the referee, so no guess, command or deadline is decided.

      - alert: ScoringRefereeFlapping
        # A rolling restart may hand over once for each worker, but to each of them only once or twice.
        expr: increase(scoring_takeovers_total[10m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps taking over as the referee, and play pauses each time."

      - alert: ScoringBacklogOld
        # Age, not size: a large backlog that moves fast hurts nobody. A dead worker's guesses wait 30 s.
        expr: max(scoring_oldest_waiting_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The oldest guess has waited {{ $value | humanizeDuration }}.

      - alert: ScoringGuessesNearExpiry
        # A horizon of 0 means that guesses never expire. No `for`, as the loss cannot be undone.
        expr: max(scoring_oldest_waiting_seconds) / (max(scoring_horizon_seconds) > 0) > 0.5
        labels: {severity: critical}
        annotations:
          summary: An unscored guess is {{ $value | humanizePercentage }} of the way to expiring.

      - alert: ScoringWritesFailing
        # The window is shorter than `for`, so the burst of retries in a leader election stays quiet.
        expr: sum(rate(scoring_retries_total[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The broker keeps refusing writes, or not answering them.

      - alert: ScoringStreamNearLimit
        expr: max by (stream) (scoring_stream_fill_ratio) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.stream }} is at {{ $value | humanizePercentage }} of its limit.
            {{- if match "_GUESSES$" $labels.stream }} Once full, it stops commands and deadlines too.{{ end }}

      - alert: ScoringRejectionsHigh
        # The floor keeps a few bad guesses in a quiet hour from counting as a high share.
        expr: |
          sum(rate(scoring_outcomes_total{outcome="rejected"}[5m])) / sum(rate(scoring_outcomes_total[5m])) > 0.1
          and sum(rate(scoring_outcomes_total{outcome="rejected"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of guesses are rejected."

      - alert: ScoringReconnecting
        # By worker, as a rolling restart of three servers may move each worker three times.
        expr: increase(scoring_reconnects_total[10m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing its connection."

      - alert: ScoringStreamWentBack
        # The metric keeps the time of the last loss for ever, so this clears an hour after it.
        expr: time() - max by (stream) (scoring_last_loss_timestamp_seconds) < 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} went back, as after a power loss."

      - alert: ScoringGamesHeld
        # A hold for review was asked for. The others mean that players wait for an operator.
        expr: max by (code) (scoring_held_games{code=~"incomplete|restored"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Games held as {{ $labels.code }}: {{ $value }}."

      - alert: ScoringGamesUnreadable
        # The referee replays such a game by itself, so one that stays has failed its replay, or is large.
        expr: max(scoring_unreadable_games) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Games that are set aside, and neither play nor pay: {{ $value }}."

      - alert: ScoringStorageFull
        # No stream need be at its own limit, and no worker need be retrying: guesses are refused at the door.
        expr: max(scoring_storage_full) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The server's or the account's storage is full.

      - alert: ScoringStorageNearLimit
        expr: max(scoring_account_fill_ratio) > 0.8 or max(scoring_server_fill_ratio) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The account's or a server's storage is at {{ $value | humanizePercentage }} of its limit.

      - alert: ScoringPullsUnanswered
        # By worker, as the others may hide it from every other rule.
        expr: scoring_pulls_unanswered_seconds > 60
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is connected, and gets no answer to its pulls."

      - alert: ScoringPaymentsMissing
        # Remove this rule if you register no games.
        expr: max(scoring_payments_missing) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: There is no consumer named payments.

      - alert: ScoringWebhookFailing
        # A game is posted again at least every five minutes.
        expr: sum(increase(scoring_webhook_failures_total[6m])) > 0 and max(scoring_oldest_unpaid_seconds) > 60
        labels: {severity: critical}
        annotations:
          summary: The webhook's receiver does not accept a settled game's transfers.

      - alert: ScoringSettlementUnread
        expr: max(scoring_oldest_unpaid_seconds) > 300
        labels: {severity: critical}
        annotations:
          summary: A settlement has waited {{ $value | humanizeDuration }} to be paid.

      - alert: ScoringGameOverdue
        expr: max(scoring_oldest_overdue_seconds) > 60
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A game is still open {{ $value | humanizeDuration }} after its deadline.

      - alert: ScoringArchivingBehind
        expr: max(scoring_oldest_unarchived_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Archiving is {{ $value | humanizeDuration }} behind, so the servers' memory grows.

      - alert: ScoringReplicaLost
        # Long enough for a server to restart.
        expr: max(scoring_lost_replicas) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A stream or the consumer has lost a replica.

      - alert: ScoringApiRefusing
        # A request that is refused for what it asks, such as an unknown game, does not count.
        expr: |
          sum(rate(scoring_api_requests_total{outcome="unavailable"}[2m]))
          / sum(rate(scoring_api_requests_total[2m])) > 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of API requests get unavailable."

      - alert: ScoringApiSlow
        expr: histogram_quantile(0.9, sum by (le) (rate(scoring_api_seconds_bucket[2m]))) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of API requests take more than a second.
