# A server, Prometheus and Grafana, for this machine only. docs/monitoring.md says how to make the three secrets.
name: equiquant

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  equiquant:
    <<: *confined
    build: {context: .., dockerfile: deploy/Dockerfile}
    environment:
      EQUIQUANT_WRITE_TOKEN: ${WRITE_TOKEN:?set it in deploy/.env}
      EQUIQUANT_READ_TOKEN: ${READ_TOKEN:?set it in deploy/.env}
      EQUIQUANT_INSECURE: "true" # No TLS, since nothing leaves the machine. The tokens are still required.
    ports: ["127.0.0.1:50061:50061", "127.0.0.1:9461:9461"]
    volumes: ["maps:/var/lib/equiquant"]
    stop_grace_period: 1m

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "metrics:/prometheus"]
    secrets: [read_token]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in deploy/.env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/equiquant.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro

secrets:
  read_token: {environment: READ_TOKEN}

volumes:
  maps:
  metrics:
