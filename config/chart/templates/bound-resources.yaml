{{- if .Values.rbac.boundGroups }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bindery-bound-resources
  labels:
    app.kubernetes.io/name: bindery
rules:
  - apiGroups: {{ toJson .Values.rbac.boundGroups }}
    resources: ["*"]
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
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
