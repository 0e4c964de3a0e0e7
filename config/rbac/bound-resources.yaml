# Bound kinds are not known at install time, so this covers every API group, and /status with it.
# config/overlays/narrow-rbac limits it to the groups that you name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bindery-bound-resources
  labels:
    app.kubernetes.io/name: bindery
rules:
  - apiGroups: ["*"]
    resources: ["*"]
    # It creates and deletes only mirrors.
    verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: bindery-bound-resources
  labels:
    app.kubernetes.io/name: bindery
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: bindery-bound-resources
subjects:
  - kind: ServiceAccount
    name: bindery
    namespace: bindery-system
