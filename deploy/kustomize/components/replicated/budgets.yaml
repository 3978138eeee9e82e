# A pod that is not ready, as when NATS is down, holds up no drain.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: lullwake-ingest, namespace: lullwake}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: lullwake-ingest}}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: lullwake-worker, namespace: lullwake}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: lullwake-worker}}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: lullwake-watcher, namespace: lullwake}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: lullwake-watcher}}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: lullwake-gateway, namespace: lullwake}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: lullwake-gateway}}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: lullwake-broker, namespace: lullwake}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: lullwake-broker}}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
