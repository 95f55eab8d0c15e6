global:
  scrape_interval: 5s
  evaluation_interval: 15s

# Alerts show on Prometheus's own page. To be told of them, add your Alertmanager under `alerting`.
rule_files: [alerts.yml]

scrape_configs:
  - job_name: scoring
    # Compose gives a service's name one address for each container, so this follows --scale.
    dns_sd_configs:
      - {names: [worker], type: A, port: 9464, refresh_interval: 5s}
