apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxTemplate
metadata:
  name: lullwake-default
  annotations:
    # Has the component openshift take out the mounts of /etc/passwd and /etc/group.
    lullwake.dev/fixed-users: "true"
spec:
  # Otherwise an evicted pod would strand its session.
  failedPodPolicy: Recreate
  # Nothing leaves, and only workers come in, to the runner. Without that rule they use pods/exec.
  networkPolicy:
    ingress:
      - from:
          - namespaceSelector:
              matchLabels: {kubernetes.io/metadata.name: lullwake}
            podSelector:
              matchLabels: {app.kubernetes.io/name: lullwake-worker}
        ports:
          - port: 61422
    egress: []
  volumeClaimTemplates:
    - metadata:
        name: workspace
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
  podTemplate:
    metadata:
      annotations:
        kubectl.kubernetes.io/default-container: sandbox
        # The sandbox's /etc/passwd and /etc/group. For another runAsUser or runAsGroup, add a line.
        # Remove none: unlike the rest of the pod, these also reach the sandboxes that exist.
        lullwake.dev/passwd: |
          root:x:0:0::/:/bin/sh
          nobody:x:65534:65534::/:/bin/sh
          sandbox:x:1000:1000::/sandbox/workspace:/bin/sh
        lullwake.dev/group: |
          root:x:0:
          nobody:x:65534:
          sandbox:x:1000:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # More than the longest gracePeriod of a profile. A pod whose processes have ended does not wait.
      terminationGracePeriodSeconds: 65
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        # Otherwise every resume would walk the whole workspace.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        # Brings the runner into whichever image the sandbox uses. It must come first: the kubelet
        # starts the next container once this one's postStart has ended. An init container would
        # cost every start a second, and an image volume needs a recent cluster.
        # A new image here also reaches the sandboxes that exist, as they wake.
        - name: install-runner
          image: ghcr.io/lullwake/lullwake-runner:v0.2.0
          imagePullPolicy: IfNotPresent
          command: [lullwake-runner, stay]
          lifecycle:
            postStart:
              exec:
                command: [lullwake-runner, install, /lullwake]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            requests: {cpu: 1m, memory: 8Mi}
            # With less than a core, the start of each pod would wait out its throttling.
            limits: {cpu: "1", memory: 64Mi}
          volumeMounts:
            - {name: runner, mountPath: /lullwake}
        # No readiness probe, which would delay every start: attaching waits
        # for the runner's socket instead.
        - name: sandbox
          image: busybox:1.37
          imagePullPolicy: IfNotPresent
          command: [/lullwake/lullwake-runner, serve]
          env:
            - name: LULLWAKE_POD_UID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.uid
            # Where the runner listens for workers: above the ports that servers use and Linux hands out.
            - {name: LULLWAKE_RUNNER_PORT, value: "61422"}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          resources:
            requests: {cpu: 25m, memory: 64Mi, ephemeral-storage: 64Mi}
            # ephemeral-storage caps what is written outside /sandbox and /tmp.
            # A pod that passes it is evicted, and the session's state says so.
            limits: {cpu: "1", memory: 512Mi, ephemeral-storage: 1Gi}
          volumeMounts:
            - {name: runner, mountPath: /lullwake}
            - {name: workspace, mountPath: /sandbox}
            # On the volume, a full /tmp fails a write instead of evicting the pod. The runner empties it.
            - {name: workspace, mountPath: /tmp, subPath: tmp}
            # Many programs need their uid to have a name, and most images have none for it.
            # These hide the image's own users: remove both if it has this one.
            - {name: users, mountPath: /etc/passwd, subPath: passwd, readOnly: true}
            - {name: users, mountPath: /etc/group, subPath: group, readOnly: true}
      volumes:
        - name: runner
          emptyDir: {}
        # The installer cannot write these. If its image were slow to come, the kubelet would make
        # folders in their place, and the pod would never start.
        - name: users
          downwardAPI:
            items:
              - {path: passwd, fieldRef: {fieldPath: "metadata.annotations['lullwake.dev/passwd']"}}
              - {path: group, fieldRef: {fieldPath: "metadata.annotations['lullwake.dev/group']"}}
