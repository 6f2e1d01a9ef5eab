# For "promtool test rules". Each alert stays quiet through a brief or small fault, and then fires.
rule_files:
  - alerts.yml

tests:
  - interval: 1m
    input_series:
      - series: rdmabroker_up{instance="a"}
        values: 1 0 1 1 0x10
    alert_rule_test:
      - { alertname: RdmabrokerDown, eval_time: 3m }
      - alertname: RdmabrokerDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: The daemon on a does not answer.

  - interval: 1m
    input_series:
      - series: rdmabroker_restarts_total{instance="a"}
        values: 0 1x20 2+1x10
    alert_rule_test:
      - { alertname: RdmabrokerRestarting, eval_time: 20m }
      - alertname: RdmabrokerRestarting
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: The daemon on a keeps restarting. Read its log.

  - interval: 1m
    input_series:
      - series: rdmabroker_keeper_up{instance="a"}
        values: 1 0 1 0x10
    alert_rule_test:
      - { alertname: RdmabrokerKeeperDown, eval_time: 6m }
      - alertname: RdmabrokerKeeperDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: No keeper holds the fds on a, so a restart would lose the kept regions.

  - interval: 1m
    input_series:
      - series: rdmabroker_fd_store_used{instance="a"}
        values: 80x9 95x10
      - series: rdmabroker_fd_store_capacity{instance="a"}
        values: 100x20
    alert_rule_test:
      - { alertname: RdmabrokerKeeperNearlyFull, eval_time: 9m }
      - alertname: RdmabrokerKeeperNearlyFull
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: The keeper on a is running out of fds.

  - interval: 1m
    input_series:
      - series: rdmabroker_device_up{instance="a",device="mlx5_0"}
        values: 1 0 1 1 0x10
      - series: rdmabroker_device_up{instance="a",device="mlx5_1"}
        values: 1x14
    alert_rule_test:
      - { alertname: RdmabrokerDeviceDown, eval_time: 3m }
      - alertname: RdmabrokerDeviceDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, device: mlx5_0 }
            exp_annotations:
              summary: The port of mlx5_0 on a is not active.

  - interval: 1m
    input_series:
      - series: rdmabroker_host_pinned_bytes{instance="a"}
        values: 80x14 95x15
      - series: rdmabroker_host_pinned_limit_bytes{instance="a"}
        values: 100x30
    alert_rule_test:
      - { alertname: RdmabrokerHostMemoryNearlyFull, eval_time: 14m }
      - alertname: RdmabrokerHostMemoryNearlyFull
        eval_time: 26m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: a has pinned over 90% of its max-pinned.

  - interval: 1m
    input_series:
      - series: rdmabroker_domain_pinned_bytes{instance="a",domain="web"}
        values: 80x14 95x15
      - series: rdmabroker_domain_pinned_limit_bytes{instance="a",domain="web"}
        values: 100x30
      - series: rdmabroker_domain_pinned_bytes{instance="a",domain="barred"}
        values: 0x30
      - series: rdmabroker_domain_pinned_limit_bytes{instance="a",domain="barred"}
        values: 0x30
    alert_rule_test:
      - { alertname: RdmabrokerDomainMemoryNearlyFull, eval_time: 14m }
      - alertname: RdmabrokerDomainMemoryNearlyFull
        eval_time: 26m
        exp_alerts:
          - exp_labels: { severity: info, instance: a, domain: web }
            exp_annotations:
              summary: Domain web on a has pinned over 90% of its max-pinned.

  - interval: 1m
    input_series:
      - series: rdmabroker_domain_refusals_total{instance="a",domain="web",code="quota"}
        values: 1 2x19 3+1x15
      - series: rdmabroker_domain_refusals_total{instance="a",domain="web",code="no-such-region"}
        values: 1+1x36
    alert_rule_test:
      - { alertname: RdmabrokerQuotaRefusals, eval_time: 19m }
      - alertname: RdmabrokerQuotaRefusals
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, domain: web, code: quota }
            exp_annotations:
              summary: Domain web on a keeps running into a quota. See rdmabrokerctl errors.

  - interval: 1m
    input_series:
      - series: rdmabroker_domain_connection_errors_total{instance="a",domain="web",code="no-answer"}
        values: 1 2x19 3+1x15
    alert_rule_test:
      - { alertname: RdmabrokerConnectionErrors, eval_time: 19m }
      - alertname: RdmabrokerConnectionErrors
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, domain: web, code: no-answer }
            exp_annotations:
              summary: Connections of domain web on a keep failing with no-answer.

  - interval: 1m
    input_series:
      - series: rdmabroker_domain_completion_errors_total{instance="a",domain="web",status="retry_exc_err"}
        values: 1 2x19 3+1x15
    alert_rule_test:
      - { alertname: RdmabrokerCompletionErrors, eval_time: 19m }
      - alertname: RdmabrokerCompletionErrors
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, domain: web, status: retry_exc_err }
            exp_annotations:
              summary: Work requests of domain web on a keep failing with retry_exc_err.

  - interval: 1m
    input_series:
      - series: rdmabroker_domain_queue_errors_total{instance="a",domain="web",event="cq_err"}
        values: 1 2x19 3+1x15
    alert_rule_test:
      - { alertname: RdmabrokerQueueErrors, eval_time: 19m }
      - alertname: RdmabrokerQueueErrors
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, domain: web, event: cq_err }
            exp_annotations:
              summary: Queues of domain web on a keep failing with cq_err.
