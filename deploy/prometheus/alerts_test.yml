# Run with `promtool test rules alerts_test.yml`.
rule_files: [alerts.yml]

tests:
  - name: noise is stale only where samples still arrive, and no node has newer noise
    interval: 1m
    input_series:
      - {series: 'equiquant_last_sample_age_seconds{instance="a", map="stale", channel="noise"}', values: 3000+60x30}
      - {series: 'equiquant_last_sample_age_seconds{instance="a", map="stale", channel="observed"}', values: 1x30}
      - {series: 'equiquant_last_sample_age_seconds{instance="a", map="idle", channel="noise"}', values: 9000+60x30}
      - {series: 'equiquant_last_sample_age_seconds{instance="a", map="idle", channel="observed"}', values: 9000+60x30}
      - {series: 'equiquant_last_sample_age_seconds{instance="a", map="noiseless", channel="observed"}', values: 1x30}
      - {series: 'equiquant_last_sample_age_seconds{instance="a", map="moved", channel="noise"}', values: 9000+60x30}
      - {series: 'equiquant_last_sample_age_seconds{instance="b", map="moved", channel="noise"}', values: 1x30}
      - {series: 'equiquant_last_sample_age_seconds{instance="b", map="moved", channel="observed"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 12m, alertname: EquiquantNoiseModelStale}
      - eval_time: 20m
        alertname: EquiquantNoiseModelStale
        exp_alerts:
          - exp_labels: {map: stale, severity: warning}
            exp_annotations:
              summary: stale gets samples, but has had no noise for 1h 10m 0s
              description: Its clean codebook is wrong if the noise has changed. Feed the noise channel.

  - name: drift from a pin counts only if it is large and lasts, in a map that is fed
    interval: 1m
    input_series:
      - {series: 'equiquant_pin_psi{instance="a", map="moved", column="x"}', values: 1.5x30}
      - {series: 'equiquant_pin_psi{instance="a", map="moved", column="y"}', values: 0.2x30}
      - {series: 'equiquant_pin_psi{instance="a", map="moved", column="z"}', values: 1.5x10 0x20}
      - {series: 'equiquant_last_sample_age_seconds{instance="a", map="moved", channel="observed"}', values: 1x30}
      - {series: 'equiquant_pin_psi{instance="a", map="idle", column="x"}', values: 1.5x30}
      - {series: 'equiquant_last_sample_age_seconds{instance="a", map="idle", channel="observed"}', values: 0+60x30}
    alert_rule_test:
      - {eval_time: 12m, alertname: EquiquantDriftFromPin}
      - eval_time: 20m
        alertname: EquiquantDriftFromPin
        exp_alerts:
          - exp_labels: {instance: a, map: moved, column: x, severity: warning}
            exp_annotations:
              summary: moved, column x, has a PSI of 1.5 from its pin
              description: Recent rows differ much from the newest observed pin. Find the cause, or make a new pin.

  - name: entropy is low only if it stays so, in a scalar map that is fed
    interval: 1m
    input_series:
      - {series: 'equiquant_code_entropy_ratio{instance="a", map="left", column="x"}', values: 0.5x20}
      - {series: 'equiquant_drift_ratio{instance="a", map="left", column="x"}', values: 0.4x20}
      - {series: 'equiquant_last_sample_age_seconds{instance="a", map="left", channel="observed"}', values: 1x20}
      - {series: 'equiquant_code_entropy_ratio{instance="a", map="recovers", column="x"}', values: 0.5x5 0.99x15}
      - {series: 'equiquant_drift_ratio{instance="a", map="recovers", column="x"}', values: 0.4x5 0x15}
      - {series: 'equiquant_last_sample_age_seconds{instance="a", map="recovers", channel="observed"}', values: 1x20}
      - {series: 'equiquant_code_entropy_ratio{instance="a", map="idle", column="x"}', values: 0.5x20}
      - {series: 'equiquant_drift_ratio{instance="a", map="idle", column="x"}', values: 0.4x20}
      - {series: 'equiquant_last_sample_age_seconds{instance="a", map="idle", channel="observed"}', values: 0+60x20}
      - {series: 'equiquant_code_entropy_ratio{instance="a", map="vector", column="0"}', values: 0.5x20}
      - {series: 'equiquant_last_sample_age_seconds{instance="a", map="vector", channel="observed"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: EquiquantEntropyLow}
      - eval_time: 15m
        alertname: EquiquantEntropyLow
        exp_alerts:
          - exp_labels: {instance: a, map: left, column: x, severity: warning}
            exp_annotations:
              summary: Codes of left, column x, have 50% of their entropy
              description: The data has left the codebook. Reset the channel, or use a map with a shorter half-life.

  - name: failures alert if they go on, and not if they come once
    interval: 30s
    input_series:
      - {series: 'equiquant_commit_failures_total{instance="failing"}', values: 0+5x20}
      - {series: 'equiquant_commit_failures_total{instance="once"}', values: 0 0 9x18}
      - {series: 'equiquant_calls_total{instance="failing", code="OK"}', values: 0+30x20}
      - {series: 'equiquant_calls_total{instance="failing", code="UNAVAILABLE"}', values: 0+10x20}
      - {series: 'equiquant_calls_total{instance="once", code="UNAVAILABLE"}', values: 0 0 900x18}
      - {series: 'equiquant_calls_total{instance="once", code="NOT_FOUND"}', values: 0+30x20}
    alert_rule_test:
      - eval_time: 4m
        alertname: EquiquantCommitsFailing
        exp_alerts:
          - exp_labels: {instance: failing, severity: critical}
            exp_annotations:
              summary: failing cannot store its maps
              description: Nothing acknowledged is lost, but producers wait and will give up. Check the disk or the database.
      - eval_time: 4m
        alertname: EquiquantCallsFailing
        exp_alerts:
          - exp_labels: {instance: failing, severity: critical}
            exp_annotations:
              summary: failing fails 25% of its calls
              description: The store is unreachable, two nodes compete for a map, or the server has a fault. See its log.

  - name: a server is down only if it stays down
    interval: 1m
    input_series:
      - {series: 'up{job="equiquant", instance="down"}', values: 1 0x5}
      - {series: 'up{job="equiquant", instance="restarted"}', values: 1 0 0 1x3}
      - {series: 'up{job="other", instance="other"}', values: 0x6}
    alert_rule_test:
      - {eval_time: 2m, alertname: EquiquantDown}
      - eval_time: 5m
        alertname: EquiquantDown
        exp_alerts:
          - exp_labels: {job: equiquant, instance: down, severity: critical}
            exp_annotations:
              summary: down cannot be scraped
              description: The server is down, or it refuses Prometheus's token.

  - name: a lasting change of the noise, or of one band, is reported
    interval: 1m
    input_series:
      - {series: 'equiquant_noise_level{map="dead", column="0"}', values: 1x60 0.1x10}
      - {series: 'equiquant_noise_level{map="bang", column="0"}', values: 1x60 9 9 1x8}
      - {series: 'equiquant_noise_level{map="hum", column="0"}', values: 1x60 1.2x10}
      - {series: 'equiquant_noise_band_level{map="hum", column="0", band="62.5"}', values: 0.07x60 0.7x10}
    alert_rule_test:
      - {eval_time: 63m, alertname: EquiquantNoiseLevelChanged}
      - eval_time: 70m
        alertname: EquiquantNoiseLevelChanged
        exp_alerts:
          - exp_labels: {map: dead, column: "0", severity: warning}
            exp_annotations:
              summary: The noise of dead, column 0, has moved by 20 dB
              description: That is against the median of the last hour. Check the sensor and its surroundings.
          - exp_labels: {map: hum, column: "0", band: "62.5", severity: warning}
            exp_annotations:
              summary: The noise of hum, column 0, has moved by 20 dB around 62.5 Hz
              description: That is against the median of the last hour. Check the sensor and its surroundings.
