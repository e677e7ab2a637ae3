# A server of its own keeps Prefect's history and UI up while the nightly pod restarts.
apiVersion: apps/v1
kind: Deployment
metadata: {name: prefect, namespace: memhorizon}
spec:
  strategy: {type: Recreate}  # its database is a file
  selector: {matchLabels: {app: prefect}}
  template:
    metadata: {labels: {app: prefect}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: prefect
          image: registry.example/memhorizon:0.1.0
          args: [prefect, server, start, --host, 0.0.0.0, --port, "4200"]
          env:
            - {name: PREFECT_HOME, value: /srv/data/prefect}
            - {name: PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS, value: "http://127.0.0.1:4200"}
            - {name: PREFECT_UI_API_URL, value: /api}
            - name: PREFECT_SERVER_API_AUTH_STRING
              valueFrom: {secretKeyRef: {name: memhorizon, key: PREFECT_API_AUTH_STRING}}
          readinessProbe: {httpGet: {path: /api/health, port: 4200}, timeoutSeconds: 10}
          resources: {requests: {cpu: 500m, memory: 1Gi}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: data, mountPath: /srv/data}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: prefect}}]
---
apiVersion: v1
kind: Service
metadata: {name: prefect, namespace: memhorizon}
spec:
  type: ClusterIP
  selector: {app: prefect}
  ports: [{port: 4200}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: prefect, namespace: memhorizon}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}
