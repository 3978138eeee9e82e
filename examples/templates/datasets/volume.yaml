# Fill it from a pod of your own. Its StorageClass must serve many nodes at once.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: shared # shared-datasets, with the suffix
  namespace: lullwake-sandboxes
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 10Gi
