# Scrapes the nodes of compose.yaml.
global:
  scrape_interval: 15s
rule_files:
  - alerts.yml
scrape_configs:
  - job_name: gangway
    static_configs:
      - targets: ["coordinator:9464"]
    dns_sd_configs:
      - names: [workers]
        type: A
        port: 9464
