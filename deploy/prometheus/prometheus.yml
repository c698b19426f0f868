global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: equiquant
    authorization:
      credentials_file: /run/secrets/read_token
    static_configs:
      - targets: ["equiquant:9461"]
