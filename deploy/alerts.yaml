# Prometheus rules to start from. They expect the nodes to be scraped as the job `orchestra`.
groups:
  - name: orchestra
    rules:
      - alert: OrchestraDown
        expr: up{job="orchestra"} == 0 or orchestra_database_up == 0
        for: 2m
        annotations: { summary: "A node, or its database, does not answer" }
      - alert: OrchestraLacksAHost
        expr: max(orchestra_turns_awaiting_host) > 0
        for: 5m
        annotations: { summary: "Turns are waiting for a host that is offline" }
      - alert: OrchestraQueueIsSlow
        expr: max(orchestra_oldest_turn_seconds{state="queued"}) > 3600
        for: 5m
        annotations: { summary: "A turn has been queued for over an hour" }
      - alert: OrchestraTurnsFail
        expr: >-
          sum(increase(orchestra_turns_ended_total{outcome="failed"}[15m])) > 3
          and sum(rate(orchestra_turns_ended_total{outcome="failed"}[15m])) > 0.2 * sum(rate(orchestra_turns_ended_total[15m]))
        annotations: { summary: "More than a fifth of turns fail" }
      - alert: OrchestraCommitsAreSlow
        expr: histogram_quantile(0.95, rate(orchestra_commit_seconds_bucket[5m])) > 0.5
        for: 10m
        annotations: { summary: "One write in twenty takes over half a second" }
      - alert: OrchestraLogsErrors
        expr: increase(orchestra_logged_errors_total[10m]) > 0
        annotations: { summary: "The server's log has errors" }
      - alert: OrchestraSpendsFast
        expr: sum(increase(orchestra_cost_usd_total[1h])) > 50
        annotations: { summary: "More than $50 was spent in an hour" }
