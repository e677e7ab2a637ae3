# The driver. It holds GPUs only while a night runs.
apiVersion: apps/v1
kind: Deployment
metadata: {name: nightly, namespace: memhorizon}
spec:
  strategy: {type: Recreate}  # a home serves a suite only once
  selector: {matchLabels: {app: nightly}}
  template:
    metadata: {labels: {app: nightly}}
    spec:
      serviceAccountName: nightly
      shareProcessNamespace: true  # so that the processes of a killed night are reaped
      terminationGracePeriodSeconds: 60
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: nightly
          image: registry.example/memhorizon:0.1.0
          args: [memhorizon, nightly, /srv/suite/nightly.yaml, --cron, "0 2 * * *", --timezone, UTC,
                 --cluster, /srv/suite/cluster.yaml, --port, "8000"]
          env:
            - {name: PREFECT_API_URL, value: "http://prefect:4200/api"}
            - {name: PREFECT_UI_URL, value: "http://127.0.0.1:4200"}
          envFrom: [{secretRef: {name: memhorizon}}]
          resources: {requests: {cpu: "1", memory: 4Gi}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: data, mountPath: /srv/data}, {name: suite, mountPath: /srv/suite}]
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: nightly}}
        - {name: suite, configMap: {name: suite}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: nightly, namespace: memhorizon}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 50Gi}}}
