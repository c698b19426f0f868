groups:
  - name: equiquant-quality
    rules:
      # In a cluster several nodes may export one map, and the one that is fed has the least age.
      # A waveform's map, which alone has bands, follows the noise by itself.
      - alert: EquiquantNoiseModelStale
        expr: |
          min by (job, map) (equiquant_last_sample_age_seconds{channel="noise"}) > 3600
          and min by (job, map) (equiquant_last_sample_age_seconds{channel="observed"}) < 300
          unless on (job, map) equiquant_noise_band_level
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.map }} gets samples, but has had no noise for {{ $value | humanizeDuration }}"
          description: Its clean codebook is wrong if the noise has changed. Feed the noise channel.

      # Twice or half the usual level is 6 dB. A new hum may move only its own band.
      - alert: EquiquantNoiseLevelChanged
        expr: |
          abs(20 * log10(equiquant_noise_level / quantile_over_time(0.5, equiquant_noise_level[1h]))) > 6
          or abs(20 * log10(equiquant_noise_band_level / quantile_over_time(0.5, equiquant_noise_band_level[1h]))) > 6
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The noise of {{ $labels.map }}, column {{ $labels.column }}, has moved by {{ $value | humanize }} dB{{ with $labels.band }} around {{ . }} Hz{{ end }}"
          description: That is against the median of the last hour. Check the sensor and its surroundings.

      # Only scalar maps have a drift. Vector maps are left out, as most of their rules do not aim at equal shares.
      - alert: EquiquantEntropyLow
        expr: |
          equiquant_code_entropy_ratio < 0.9
          and equiquant_drift_ratio
          and on (instance, map) equiquant_last_sample_age_seconds{channel="observed"} < 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Codes of {{ $labels.map }}, column {{ $labels.column }}, have {{ $value | humanizePercentage }} of their entropy"
          description: The data has left the codebook. Reset the channel, or use a map with a shorter half-life.

      - alert: EquiquantDriftFromPin
        expr: |
          equiquant_pin_psi > 0.25
          and on (instance, map) equiquant_last_sample_age_seconds{channel="observed"} < 300
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.map }}, column {{ $labels.column }}, has a PSI of {{ $value | humanize }} from its pin"
          description: Recent rows differ much from the newest observed pin. Find the cause, or make a new pin.

  - name: equiquant-server
    rules:
      # The window is shorter than `for`, so that one restart of the database alerts nobody.
      - alert: EquiquantCommitsFailing
        expr: increase(equiquant_commit_failures_total[2m]) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot store its maps"
          description: Nothing acknowledged is lost, but producers wait and will give up. Check the disk or the database.

      # With the database gone, calls fail before they get as far as a commit.
      - alert: EquiquantCallsFailing
        expr: |
          sum by (job, instance) (rate(equiquant_calls_total{code=~"UNAVAILABLE|INTERNAL|DATA_LOSS"}[2m]))
          / sum by (job, instance) (rate(equiquant_calls_total[2m])) > 0.05
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails {{ $value | humanizePercentage }} of its calls"
          description: The store is unreachable, two nodes compete for a map, or the server has a fault. See its log.

      - alert: EquiquantDown
        expr: up{job="equiquant"} == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: The server is down, or it refuses Prometheus's token.
