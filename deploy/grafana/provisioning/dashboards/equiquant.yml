apiVersion: 1
providers:
  - name: equiquant
    type: file
    options: {path: /etc/grafana/dashboards}
