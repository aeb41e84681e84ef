# For `promtool test rules`. Each alert fires on a fault, and not on the healthy stretch before it.
rule_files: [../../charts/gitops-guard/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: gitops_guard_ready, values: 1x20 0x30}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="mutate.gitops-guard.io"}', values: _x35 1x40}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="other.example.com"}', values: 0+1x60}
      - {series: gitops_guard_certificate_start_timestamp_seconds, values: 0x60}
      - {series: gitops_guard_certificate_expiry_timestamp_seconds, values: 86400x20 1500x40}
      - {series: gitops_guard_ca_bundle_mismatch, values: 0x20 1x30}
      - {series: 'gitops_guard_review_duration_seconds_bucket{le="0.1"}', values: 0+10x20 200x30}
      - {series: 'gitops_guard_review_duration_seconds_bucket{le="1"}', values: 0+10x51}
      - {series: 'gitops_guard_review_duration_seconds_bucket{le="+Inf"}', values: 0+10x51}
      - {series: gitops_guard_config_valid, values: 1x20 0x30}
      - {series: gitops_guard_data_protections_total, values: 0x20 1x30}
      - {series: gitops_guard_uncovered_writes_total, values: 0x20 1x30}
      - {series: gitops_guard_unseen_kinds, values: 0x20 1x30}
      - {series: gitops_guard_trash_empty_starts_total, values: 0x20 1x30}
      - {series: 'gitops_guard_errors_total{reason="trash"}', values: 0x20 1+1x30}
    promql_expr_test:
      - {expr: 'ALERTS', eval_time: 19m, exp_samples: []}
      - expr: sum by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {value: 1, labels: '{alertname="GitOpsGuardDown", severity="critical"}'}
          - {value: 1, labels: '{alertname="GitOpsGuardFailingOpen", severity="warning"}'}
          - {value: 1, labels: '{alertname="GitOpsGuardCertificateExpiring", severity="warning"}'}
          - {value: 1, labels: '{alertname="GitOpsGuardCABundleMismatch", severity="critical"}'}
          - {value: 1, labels: '{alertname="GitOpsGuardSlowReviews", severity="warning"}'}
          - {value: 1, labels: '{alertname="GitOpsGuardBadConfiguration", severity="warning"}'}
          - {value: 1, labels: '{alertname="GitOpsGuardProtectedData", severity="warning"}'}
          - {value: 1, labels: '{alertname="GitOpsGuardUncoveredDeleter", severity="warning"}'}
          - {value: 1, labels: '{alertname="GitOpsGuardCannotSee", severity="warning"}'}
          - {value: 1, labels: '{alertname="GitOpsGuardClaimStartsEmpty", severity="warning"}'}
          - {value: 1, labels: '{alertname="GitOpsGuardTrashFailing", severity="warning"}'}
      - {expr: 'ALERTS{alertname="GitOpsGuardFailingOpen"}', eval_time: 60m, exp_samples: []}
  - interval: 4m
    input_series:
      - {series: 'gitops_guard_findings_total{rule="omitted-field", action="repaired", manager="flux"}', values: 0+1x200}
      - {series: 'gitops_guard_findings_total{rule="foreign-uid", action="repaired", manager="flux"}', values: 0 1x200}
    alert_rule_test:
      - {alertname: GitOpsGuardRecurringRepairs, eval_time: 6h, exp_alerts: []}
      - alertname: GitOpsGuardRecurringRepairs
        eval_time: 13h
        exp_alerts:
          - exp_labels: {rule: omitted-field, manager: flux, severity: info}
            exp_annotations: {summary: "Writes by flux keep needing the repair omitted-field, so Git is still wrong."}
  - interval: 1m
    input_series:
      - {series: 'gitops_guard_findings_total{rule="immutable-field", action="denied", manager="flux"}', values: 0+1x120}
      - {series: 'gitops_guard_findings_total{rule="immutable-field", action="denied", manager="helm"}', values: 0 1x120}
    alert_rule_test:
      - {alertname: GitOpsGuardKeepsRefusing, eval_time: 30m, exp_alerts: []}
      - alertname: GitOpsGuardKeepsRefusing
        eval_time: 70m
        exp_alerts:
          - exp_labels: {rule: immutable-field, manager: flux, severity: warning}
            exp_annotations: {summary: "Writes by flux keep being refused for immutable-field. Run `gitops-guard stuck`."}
