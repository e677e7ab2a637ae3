# The driver may create clusters, and so pods, in its namespace. Keep nothing else there.
apiVersion: v1
kind: ServiceAccount
metadata: {name: nightly, namespace: memhorizon}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: nightly, namespace: memhorizon}
rules:
  - {apiGroups: [kubernetes.dask.org], resources: [daskclusters], verbs: [create, delete, get, list]}
  - {apiGroups: [kubernetes.dask.org], resources: [daskworkergroups], verbs: [list]}
  - {apiGroups: [""], resources: [services], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}  # to say why a scheduler did not start
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: nightly, namespace: memhorizon}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nightly}
subjects: [{kind: ServiceAccount, name: nightly, namespace: memhorizon}]
---
# Whoever reaches a scheduler can run code on it, and the operator's schedulers have no TLS.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: memhorizon, namespace: memhorizon}
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {}}]
    # The operator asks a scheduler whether it is idle, to remove the cluster of a driver that was killed.
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: dask-operator}}
          podSelector: {matchLabels: {app.kubernetes.io/name: dask-kubernetes-operator}}
      ports: [{port: 8786}, {port: 8787}]
