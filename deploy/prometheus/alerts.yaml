# Alert rules for atrace's metrics. Add this file to Prometheus's rule_files.
groups:
  - name: atrace
    rules:
      - alert: AtraceLostEvents
        expr: increase(atrace_lost_events_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lost events, cause {{ $labels.cause }}"
      - alert: AtraceDeclaredGap
        # A gap whose loss cannot be counted raises only this counter.
        expr: increase(atrace_gaps_total[10m]) > 0 unless increase(atrace_lost_events_total[10m]) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has a gap of unknown size, cause {{ $labels.cause }}"
      - alert: AtraceRingFilling
        # Above half, the busiest sandboxes begin to lose events.
        expr: atrace_ring_used_bytes / atrace_ring_size_bytes > 0.4
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The collector on {{ $labels.instance }} is falling behind the kernel"
      - alert: AtraceNotCapturing
        expr: atrace_capturing == 0 or up{job="atrace"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not recording, or cannot be reached"
      - alert: AtraceSinkFailing
        expr: atrace_export_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Sink {{ $labels.sink }} on {{ $labels.instance }} fails; /healthz has the cause"
      - alert: AtraceExportLag
        expr: atrace_export_lag_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Sink {{ $labels.sink }} on {{ $labels.instance }} is over 5 minutes behind"
      - alert: AtraceUndeliveredAtRisk
        # Retention does not wait for a sink.
        expr: >
          atrace_export_lag_seconds > 300
          and ignoring(sink) atrace_disk_used_bytes / atrace_disk_limit_bytes > 0.9
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} may remove sessions that {{ $labels.sink }} has not got"
