# Alert rules for Prometheus. docs/monitoring.md describes them, and alerts-test.yml tests them.
groups:
  - name: rdmabroker
    rules:
      - alert: RdmabrokerDown
        expr: rdmabroker_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The daemon on {{ $labels.instance }} does not answer."

      - alert: RdmabrokerRestarting
        expr: increase(rdmabroker_restarts_total[15m]) > 3
        labels:
          severity: warning
        annotations:
          summary: "The daemon on {{ $labels.instance }} keeps restarting. Read its log."

      - alert: RdmabrokerKeeperDown
        expr: rdmabroker_keeper_up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "No keeper holds the fds on {{ $labels.instance }}, so a restart would lose the kept regions."

      - alert: RdmabrokerKeeperNearlyFull
        expr: rdmabroker_fd_store_used / (rdmabroker_fd_store_capacity > 0) > 0.9
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The keeper on {{ $labels.instance }} is running out of fds."

      - alert: RdmabrokerDeviceDown
        expr: rdmabroker_device_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The port of {{ $labels.device }} on {{ $labels.instance }} is not active."

      - alert: RdmabrokerHostMemoryNearlyFull
        expr: rdmabroker_host_pinned_bytes / rdmabroker_host_pinned_limit_bytes > 0.9
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has pinned over 90% of its max-pinned."

      - alert: RdmabrokerDomainMemoryNearlyFull
        expr: rdmabroker_domain_pinned_bytes / rdmabroker_domain_pinned_limit_bytes > 0.9
        for: 10m
        labels:
          severity: info
        annotations:
          summary: "Domain {{ $labels.domain }} on {{ $labels.instance }} has pinned over 90% of its max-pinned."

      - alert: RdmabrokerQuotaRefusals
        expr: increase(rdmabroker_domain_refusals_total{code="quota"}[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Domain {{ $labels.domain }} on {{ $labels.instance }} keeps running into a quota. See rdmabrokerctl errors."

      - alert: RdmabrokerConnectionErrors
        expr: increase(rdmabroker_domain_connection_errors_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Connections of domain {{ $labels.domain }} on {{ $labels.instance }} keep failing with {{ $labels.code }}."

      - alert: RdmabrokerCompletionErrors
        expr: increase(rdmabroker_domain_completion_errors_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Work requests of domain {{ $labels.domain }} on {{ $labels.instance }} keep failing with {{ $labels.status }}."

      - alert: RdmabrokerQueueErrors
        expr: increase(rdmabroker_domain_queue_errors_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Queues of domain {{ $labels.domain }} on {{ $labels.instance }} keep failing with {{ $labels.event }}."
