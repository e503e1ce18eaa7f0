# For `promtool test rules`.
rule_files: [../../deploy/prometheus/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'atrace_lost_events_total{instance="a", cause="ring"}', values: 0x20 7x20}
      - {series: 'atrace_gaps_total{instance="a", cause="ring"}', values: 0x20 1x20}
      - {series: 'atrace_export_lag_seconds{instance="a", sink="siem"}', values: 0x10 60+60x30}
      - {series: 'atrace_disk_used_bytes{instance="a"}', values: 95x41}
      - {series: 'atrace_disk_limit_bytes{instance="a"}', values: 100x41}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 10m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="AtraceLostEvents"}', value: 1}
          - {labels: '{alertname="AtraceExportLag"}', value: 1}
          - {labels: '{alertname="AtraceUndeliveredAtRisk"}', value: 1}
