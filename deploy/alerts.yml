# Prometheus alerting rules. List this file under `rule_files`.
groups:
  - name: toolbudget-budget
    rules:
      - alert: ToolbudgetSectionOverShare
        # Every replica reports the same value, worked out from the usage of them all.
        expr: max by (registry, section) (toolbudget_alert) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.section }} is more than 20% over its share on more than 5% of requests"
          description: "GET /v1/usage?registry={{ $labels.registry }} has the figures, and names the tool that grew."
      - alert: ToolbudgetRoutesOverCeiling
        expr: >
          sum by (registry) (rate(toolbudget_routes_total{status="over"}[15m]))
          / sum by (registry) (rate(toolbudget_routes_total[15m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "In {{ $labels.registry }}, tools that must be kept overrun the ceiling on more than 5% of turns"
  - name: toolbudget-service
    rules:
      - alert: ToolbudgetDatabaseDown
        expr: toolbudget_database_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} routes from its last snapshot, and takes no writes"
      - alert: ToolbudgetNotReady
        expr: toolbudget_ready == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has not finished loading its registries"
      - alert: ToolbudgetFilesStale
        expr: toolbudget_files_stale == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} serves an old version of its --tools files; its log names the broken line"
      - alert: ToolbudgetRequestsFailing
        expr: sum(rate(toolbudget_requests_total{status=~"429|5..", route!="/readyz"}[5m])) / sum(rate(toolbudget_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "More than 1% of requests are shed or fail"
      - alert: ToolbudgetRoutingSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(toolbudget_request_seconds_bucket{route="/v1/route"}[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Routing's p99 is over 100 ms; add workers or replicas"
