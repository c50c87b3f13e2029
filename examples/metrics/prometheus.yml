# Scrapes `dovetrace metrics` on this machine.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: dovetrace
    static_configs:
      - targets: ["127.0.0.1:7421"]
