# docs/operations.md has a runbook for each alert, under its name.
groups:
  - name: gitops-guard
    rules:
      - alert: GitOpsGuardDown
        expr: absent(gitops_guard_ready == 1)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: No replica of gitops-guard is ready.}
      - alert: GitOpsGuardFailingOpen
        # The series is born with the first failure, which `increase` alone would miss.
        expr: >-
          sum by (name) (
            increase(apiserver_admission_webhook_fail_open_count{name=~".+[.]gitops-guard[.]io"}[10m]) > 0
            or (
              apiserver_admission_webhook_fail_open_count{name=~".+[.]gitops-guard[.]io"}
              unless apiserver_admission_webhook_fail_open_count offset 10m
            )
          )
        labels: {severity: warning}
        annotations: {summary: "The API server cannot call {{ $labels.name }}, and lets writes pass unguarded."}
      - alert: GitOpsGuardCertificateExpiring
        # Less than a fifth of its life is left, and less than two weeks.
        expr: >-
          gitops_guard_certificate_expiry_timestamp_seconds - time()
          < clamp_max(
            (gitops_guard_certificate_expiry_timestamp_seconds - gitops_guard_certificate_start_timestamp_seconds) / 5,
            14 * 86400
          )
        for: 10m
        labels: {severity: warning}
        annotations: {summary: The serving certificate of gitops-guard is near its end and has not been renewed.}
      - alert: GitOpsGuardCABundleMismatch
        expr: gitops_guard_ca_bundle_mismatch == 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: A caBundle does not trust the certificate that gitops-guard serves.}
      - alert: GitOpsGuardSlowReviews
        expr: histogram_quantile(0.99, sum by (le) (rate(gitops_guard_review_duration_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations: {summary: More than one review in a hundred takes over 250 ms.}
      - alert: GitOpsGuardBadConfiguration
        expr: gitops_guard_config_valid == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The configuration of gitops-guard is invalid, and a replica that restarts will not start."}
      - alert: GitOpsGuardProtectedData
        expr: sum(increase(gitops_guard_data_protections_total[30m])) > 0
        labels: {severity: warning}
        annotations: {summary: A sync is blocked because it would delete data.}
      - alert: GitOpsGuardKeepsRefusing
        # A tool may retry as seldom as every half hour. A single refusal leaves the window before the hour is over.
        expr: sum by (rule, manager) (increase(gitops_guard_findings_total{action="denied"}[35m])) > 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "Writes by {{ $labels.manager }} keep being refused for {{ $labels.rule }}. Run `gitops-guard stuck`."}
      - alert: GitOpsGuardUncoveredDeleter
        expr: sum(increase(gitops_guard_uncovered_writes_total[1h])) > 0
        labels: {severity: warning}
        annotations: {summary: A GitOps tool could delete data unjudged. Set deletions.appliesTo to synced.}
      - alert: GitOpsGuardCannotSee
        expr: gitops_guard_unseen_kinds > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A replica cannot follow the cluster, and refuses deletes that may be harmless."}
      - alert: GitOpsGuardClaimStartsEmpty
        expr: sum(increase(gitops_guard_trash_empty_starts_total[1h])) > 0
        labels: {severity: warning}
        annotations: {summary: "An application starts on an empty disk, and its data is in the trash. Run `gitops-guard trash`."}
      - alert: GitOpsGuardTrashFailing
        expr: sum(increase(gitops_guard_errors_total{reason="trash"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Volumes cannot be put in the trash or taken out. Their data stays.}
      - alert: GitOpsGuardSecretNotCopied
        expr: sum by (reason) (increase(gitops_guard_trash_secrets_not_copied_total[1h])) > 0
        labels: {severity: warning}
        annotations: {summary: "A deleted Secret was not copied to the trash ({{ $labels.reason }}), so it cannot be restored."}
      - alert: GitOpsGuardRecurringRepairs
        expr: sum by (rule, manager) (increase(gitops_guard_findings_total{action=~"repaired|kept"}[2h])) > 0
        for: 12h
        labels: {severity: info}
        annotations: {summary: "Writes by {{ $labels.manager }} keep needing the repair {{ $labels.rule }}, so Git is still wrong."}
