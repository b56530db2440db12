# Scrapes the daemon of hearthd.service from the same node. Merge it into Prometheus's own file.
scrape_configs:
  - job_name: hearth
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:9464"]
