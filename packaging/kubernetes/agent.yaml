# The agent and the shipper on every node. Set the image and the collector's URL; docs/hosts.md has the rest.
apiVersion: v1
kind: Namespace
metadata:
  name: wanprobe
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: wanprobe-agent
  namespace: wanprobe
spec:
  selector:
    matchLabels: {app: wanprobe-agent}
  template:
    metadata:
      labels: {app: wanprobe-agent}
    spec:
      # For the node's addresses and connection tracker, and the holders of sockets that are open already.
      hostNetwork: true
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
        - name: agent
          image: registry.example.org/wanprobe-agent
          command: [probe-agent, --out, /spool, --config, /config/wanprobe.conf, --host, $(NODE),
                    --cgroup, /node/cgroup, --pod-logs, /node/pods]
          env:
            - name: NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          securityContext:
            readOnlyRootFilesystem: true
            # SYS_ADMIN is only for NFS.
            capabilities: {drop: [ALL], add: [BPF, PERFMON, NET_ADMIN, SYS_ADMIN]}
          resources:
            requests: {cpu: 10m, memory: 128Mi}
            limits: {memory: 512Mi}
          volumeMounts:
            - {name: spool, mountPath: /spool}
            - {name: config, mountPath: /config, readOnly: true}
            - {name: cgroup, mountPath: /node/cgroup, readOnly: true}
            - {name: pods, mountPath: /node/pods, readOnly: true}
            - {name: users, mountPath: /etc/passwd, readOnly: true}
        - name: ship
          image: registry.example.org/wanprobe-agent
          command: [probe-ship, /spool, "https://collector.example.org:8750",
                    --token-file, /secrets/token, --ca-file, /secrets/collector.pem]
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
          volumeMounts:
            - {name: spool, mountPath: /spool}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - {name: spool, hostPath: {path: /var/spool/wanprobe-pod, type: DirectoryOrCreate}}
        # On a node that also has cgroup v1: /sys/fs/cgroup/unified.
        - {name: cgroup, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: pods, hostPath: {path: /var/log/pods, type: Directory}}
        - {name: users, hostPath: {path: /etc/passwd, type: File}}
        - {name: config, configMap: {name: wanprobe}}
        - {name: secrets, secret: {secretName: wanprobe, defaultMode: 0400}}
