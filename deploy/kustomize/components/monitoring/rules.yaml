# Every ingest reports the same totals, hence max. Each worker counts its own part, hence sum.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: lullwake
spec:
  groups:
    - name: lullwake
      rules:
        - alert: LullwakeServiceDown
          expr: |
            max by (component) (lullwake_ready) == 0
            or absent(lullwake_ready{component="ingest"})
            or absent(lullwake_ready{component="worker"})
            or absent(lullwake_ready{component="watcher"})
            or absent(lullwake_ready{component="gateway"})
            or (max by (component) (max_over_time(lullwake_ready[1d])) unless max by (component) (lullwake_ready))
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "No {{ $labels.component }} is ready."
            runbook_url: https://github.com/lullwake/lullwake/blob/main/docs/operations.md#lullwakeservicedown
        - alert: LullwakeReplicaNotReady
          expr: lullwake_ready == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "The {{ $labels.component }} at {{ $labels.instance }} is not ready."
            runbook_url: https://github.com/lullwake/lullwake/blob/main/docs/operations.md#lullwakereplicanotready
        - alert: LullwakeEventsNotSignalled
          expr: max(lullwake_oldest_unsignalled_seconds) > 300
          labels: {severity: critical}
          annotations:
            summary: "An event has waited {{ $value | humanizeDuration }} for Temporal."
            runbook_url: https://github.com/lullwake/lullwake/blob/main/docs/operations.md#lullwakeeventsnotsignalled
        - alert: LullwakeBacklogHigh
          expr: max(lullwake_backlog_events) > 1000
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value }} events are waiting."
            runbook_url: https://github.com/lullwake/lullwake/blob/main/docs/operations.md#lullwakebackloghigh
        - alert: LullwakeSessionsStuck
          expr: max by (state) (lullwake_oldest_session_seconds{state=~"starting|suspending|resuming|closing"}) > 900
          labels: {severity: warning}
          annotations:
            summary: "A session has been {{ $labels.state }} for {{ $value | humanizeDuration }}."
            runbook_url: https://github.com/lullwake/lullwake/blob/main/docs/operations.md#lullwakesessionsstuck
        - alert: LullwakeSessionsFailing
          expr: sum by (tenant, reason) (increase(lullwake_session_failures_total[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: "Sessions of {{ $labels.tenant }} have failed with {{ $labels.reason }}."
            runbook_url: https://github.com/lullwake/lullwake/blob/main/docs/operations.md#lullwakesessionsfailing
        - alert: LullwakeStartsSlow
          expr: histogram_quantile(0.95, sum by (launch, le) (rate(lullwake_start_seconds_bucket[10m]))) > 60
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "Over 5% of {{ $labels.launch }} starts take more than a minute."
            runbook_url: https://github.com/lullwake/lullwake/blob/main/docs/operations.md#lullwakestartsslow
        - alert: LullwakePoolMisses
          expr: |
            sum by (tenant) (increase(lullwake_starts_total{launch="cold"}[30m]))
            / (sum by (tenant) (increase(lullwake_starts_total{launch=~"warm|cold"}[30m])) >= 10) > 0.5
          labels: {severity: info}
          annotations:
            summary: "{{ $value | humanizePercentage }} of the new sandboxes of {{ $labels.tenant }} did not come from a pool."
            runbook_url: https://github.com/lullwake/lullwake/blob/main/docs/operations.md#lullwakepoolmisses
        - alert: LullwakeDozesCutShort
          expr: |
            sum by (tenant) (increase(lullwake_dozes_total{end=~"pod_lost|no_room|quota"}[30m]))
            / (sum by (tenant) (increase(lullwake_dozes_total[30m])) >= 10) > 0.25
          labels: {severity: info}
          annotations:
            summary: "{{ $value | humanizePercentage }} of the dozes of {{ $labels.tenant }} were cut short."
            runbook_url: https://github.com/lullwake/lullwake/blob/main/docs/operations.md#lullwakedozescutshort
        - alert: LullwakeWorkLost
          expr: sum by (tenant) (increase(lullwake_results_total{outcome="lost"}[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: "Sandboxes of {{ $labels.tenant }} have died under running work."
            runbook_url: https://github.com/lullwake/lullwake/blob/main/docs/operations.md#lullwakeworklost
        - alert: LullwakeDeadLetters
          expr: max(increase(lullwake_dead_letters_total[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: "Messages that are not events have been dead-lettered."
            runbook_url: https://github.com/lullwake/lullwake/blob/main/docs/operations.md#lullwakedeadletters
        - alert: LullwakeTasksFailing
          expr: sum by (task, fault) (rate(lullwake_task_failures_total[5m])) > 0.05
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.task }} tasks keep failing ({{ $labels.fault }})."
            runbook_url: https://github.com/lullwake/lullwake/blob/main/docs/operations.md#lullwaketasksfailing
        # A hostile runner can make its own writes corrupt, so those do not count.
        - alert: LullwakeSnapshotsFailing
          expr: >-
            sum by (reason) (increase(lullwake_snapshot_failures_total{reason="snapshot_store"}[30m])) > 3
            or sum by (reason) (increase(lullwake_snapshot_failures_total{reason="snapshot_corrupt", operation="read"}[30m])) > 0
          labels: {severity: warning}
          annotations:
            summary: "Snapshots fail as {{ $labels.reason }}."
            runbook_url: https://github.com/lullwake/lullwake/blob/main/docs/operations.md#lullwakesnapshotsfailing
        # A record that can still grow is given more room at half full.
        - alert: LullwakeAuditFilling
          expr: max by (tenant) (lullwake_audit_fill_ratio) >= 0.75
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "The audit record of {{ $labels.tenant }} is {{ $value | humanizePercentage }} full, and its work stops at 90%."
            runbook_url: https://github.com/lullwake/lullwake/blob/main/docs/operations.md#lullwakeauditfilling
