# For promtool test rules. The test puts rules.yaml beside this file.
rule_files: [rules.yaml]
tests:
  - name: one replica that is ready is enough, and one that has vanished is not
    interval: 1m
    input_series:
      - {series: 'lullwake_ready{component="ingest", instance="a"}', values: 1+0x20}
      - {series: 'lullwake_ready{component="ingest", instance="b"}', values: 0+0x20}
      - {series: 'lullwake_ready{component="worker", instance="c"}', values: 1 1 0 0 0 stale}
      - {series: 'lullwake_ready{component="watcher", instance="d"}', values: 1 0 0 0 1+0x20}
      - {series: 'lullwake_ready{component="gateway", instance="e"}', values: 1+0x20}
      - {series: 'lullwake_ready{component="broker", instance="f"}', values: 1 1 stale}
    promql_expr_test:
      - expr: count by (component) (ALERTS{alertname="LullwakeServiceDown", alertstate="firing"})
        eval_time: 6m
        exp_samples: []
      - expr: count by (component) (ALERTS{alertname="LullwakeServiceDown", alertstate="firing"})
        eval_time: 8m
        exp_samples: [{labels: '{component="worker"}', value: 1}, {labels: '{component="broker"}', value: 1}]
      - expr: count by (instance) (ALERTS{alertname="LullwakeReplicaNotReady", alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count by (instance) (ALERTS{alertname="LullwakeReplicaNotReady", alertstate="firing"})
        eval_time: 11m
        exp_samples: [{labels: '{instance="b"}', value: 1}]
  - name: totals are not multiplied by the number of ingests
    interval: 1m
    input_series:
      - {series: 'lullwake_backlog_events{instance="a"}', values: 600+0x20 1500+0x20}
      - {series: 'lullwake_backlog_events{instance="b"}', values: 600+0x20 1500+0x20}
      - {series: 'lullwake_oldest_unsignalled_seconds{instance="a"}', values: 0+60x10}
      - {series: 'lullwake_oldest_unsignalled_seconds{instance="b"}', values: 0+60x10}
    promql_expr_test:
      - expr: count(ALERTS{alertname="LullwakeBacklogHigh", alertstate="firing"})
        eval_time: 35m
        exp_samples: []
      - expr: count(ALERTS{alertname="LullwakeBacklogHigh", alertstate="firing"})
        eval_time: 37m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: count(ALERTS{alertname="LullwakeEventsNotSignalled", alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count(ALERTS{alertname="LullwakeEventsNotSignalled", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{}', value: 1}]
  - name: a long sleep is not being stuck
    interval: 1m
    input_series:
      - {series: 'lullwake_oldest_session_seconds{state="suspended"}', values: 9000+60x20}
      - {series: 'lullwake_oldest_session_seconds{state="closing"}', values: 0+60x20}
    promql_expr_test:
      - expr: count by (state) (ALERTS{alertname="LullwakeSessionsStuck", alertstate="firing"})
        eval_time: 15m
        exp_samples: []
      - expr: count by (state) (ALERTS{alertname="LullwakeSessionsStuck", alertstate="firing"})
        eval_time: 16m
        exp_samples: [{labels: '{state="closing"}', value: 1}]
  - name: one failure is enough, and a restart is none
    interval: 1m
    input_series:
      - {series: 'lullwake_session_failures_total{tenant="a", reason="quota"}', values: 0 0 1+0x30}
      - {series: 'lullwake_session_failures_total{tenant="b", reason="quota"}', values: 7 7 0+0x30}
      - {series: 'lullwake_results_total{tenant="a", outcome="lost"}', values: 0 0 1+0x30}
      - {series: 'lullwake_results_total{tenant="b", outcome="failed"}', values: 0+5x30}
    promql_expr_test:
      - expr: count by (tenant) (ALERTS{alertname="LullwakeSessionsFailing", alertstate="firing"})
        eval_time: 3m
        exp_samples: [{labels: '{tenant="a"}', value: 1}]
      - expr: count by (tenant) (ALERTS{alertname="LullwakeSessionsFailing", alertstate="firing"})
        eval_time: 20m
        exp_samples: []
      - expr: count by (tenant) (ALERTS{alertname="LullwakeWorkLost", alertstate="firing"})
        eval_time: 3m
        exp_samples: [{labels: '{tenant="a"}', value: 1}]
      - expr: count by (tenant) (ALERTS{alertname="LullwakeWorkLost", alertstate="firing"})
        eval_time: 20m
        exp_samples: []
  - name: a new ingest does not report old dead letters
    interval: 1m
    input_series:
      - {series: 'lullwake_dead_letters_total{instance="a"}', values: 4+0x9 5 5}
      - {series: 'lullwake_dead_letters_total{instance="b"}', values: _ _ _ 4+0x6 5 5}
    promql_expr_test:
      - expr: count(ALERTS{alertname="LullwakeDeadLetters", alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count(ALERTS{alertname="LullwakeDeadLetters", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{}', value: 1}]
  - name: slow starts are told apart by launch
    interval: 1m
    input_series:
      - {series: 'lullwake_start_seconds_bucket{launch="cold", le="60"}', values: 0+8x30}
      - {series: 'lullwake_start_seconds_bucket{launch="cold", le="120"}', values: 0+10x30}
      - {series: 'lullwake_start_seconds_bucket{launch="cold", le="+Inf"}', values: 0+10x30}
      - {series: 'lullwake_start_seconds_bucket{launch="warm", le="60"}', values: 0+99x30}
      - {series: 'lullwake_start_seconds_bucket{launch="warm", le="120"}', values: 0+100x30}
      - {series: 'lullwake_start_seconds_bucket{launch="warm", le="+Inf"}', values: 0+100x30}
    promql_expr_test:
      - expr: count by (launch) (ALERTS{alertname="LullwakeStartsSlow", alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (launch) (ALERTS{alertname="LullwakeStartsSlow", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{launch="cold"}', value: 1}]
  - name: a pool is judged by enough new sandboxes, and not by resumes
    interval: 1m
    input_series:
      - {series: 'lullwake_starts_total{tenant="dry", launch="cold"}', values: 0+2x30}
      - {series: 'lullwake_starts_total{tenant="dry", launch="warm"}', values: 0+1x30}
      - {series: 'lullwake_starts_total{tenant="dry", launch="resume"}', values: 0+50x30}
      - {series: 'lullwake_starts_total{tenant="stocked", launch="cold"}', values: 0+1x30}
      - {series: 'lullwake_starts_total{tenant="stocked", launch="warm"}', values: 0+9x30}
      - {series: 'lullwake_starts_total{tenant="quiet", launch="cold"}', values: 0+0x10 2+0x20}
    promql_expr_test:
      - expr: count by (tenant) (ALERTS{alertname="LullwakePoolMisses", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{tenant="dry"}', value: 1}]
  - name: a doze that runs its course is not cut short
    interval: 1m
    input_series:
      - {series: 'lullwake_dozes_total{tenant="tight", end="pod_lost"}', values: 0+1x30}
      - {series: 'lullwake_dozes_total{tenant="tight", end="thawed"}', values: 0+2x30}
      - {series: 'lullwake_dozes_total{tenant="roomy", end="quota"}', values: 0+1x30}
      - {series: 'lullwake_dozes_total{tenant="roomy", end="idle"}', values: 0+9x30}
      - {series: 'lullwake_dozes_total{tenant="quiet", end="no_room"}', values: 0+0x10 2+0x20}
    promql_expr_test:
      - expr: count by (tenant) (ALERTS{alertname="LullwakeDozesCutShort", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{tenant="tight"}', value: 1}]
  - name: a burst of failed tasks passes
    interval: 1m
    input_series:
      - {series: 'lullwake_task_failures_total{task="Serve", fault="ours"}', values: 0 500+0x30}
      - {series: 'lullwake_task_failures_total{task="Delete", fault="unavailable"}', values: 0+12x30}
    promql_expr_test:
      - expr: count by (task) (ALERTS{alertname="LullwakeTasksFailing", alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (task) (ALERTS{alertname="LullwakeTasksFailing", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{task="Delete"}', value: 1}]
  - name: one damaged snapshot counts, and one failure of the store does not
    interval: 1m
    input_series:
      - {series: 'lullwake_snapshot_failures_total{operation="read", reason="snapshot_corrupt"}', values: 0+0x5 1+0x60}
      - {series: 'lullwake_snapshot_failures_total{operation="write", reason="snapshot_corrupt"}', values: 0+5x65}
      - {series: 'lullwake_snapshot_failures_total{operation="write", reason="snapshot_store"}', values: 0+0x5 1+0x40 2+1x20}
    promql_expr_test:
      - expr: count by (reason) (ALERTS{alertname="LullwakeSnapshotsFailing", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{reason="snapshot_corrupt"}', value: 1}]
      - expr: count by (reason) (ALERTS{alertname="LullwakeSnapshotsFailing", alertstate="firing"})
        eval_time: 60m
        exp_samples: [{labels: '{reason="snapshot_store"}', value: 1}]
  - name: an audit record that is given more room is not filling
    interval: 1m
    input_series:
      - {series: 'lullwake_audit_fill_ratio{tenant="capped"}', values: 0.76+0x10}
      - {series: 'lullwake_audit_fill_ratio{tenant="grown"}', values: 0.8 0.8 0.4+0x8}
    promql_expr_test:
      - expr: count by (tenant) (ALERTS{alertname="LullwakeAuditFilling", alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: count by (tenant) (ALERTS{alertname="LullwakeAuditFilling", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{tenant="capped"}', value: 1}]
