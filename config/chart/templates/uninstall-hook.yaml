{{- /* Only the controller removes its finalizers. Once it has gone, this Job does, and deletes nothing. */}}
{{- define "bindery.hook" }}
  name: bindery-uninstall
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- template "bindery.hook" }}
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- template "bindery.hook" }}
rules:
  - apiGroups: {{ append .Values.rbac.boundGroups "bindery.dev" | toJson }}
    resources: ["*"]
    verbs: [get, list, patch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, patch]
  - apiGroups: ["", coordination.k8s.io, apiextensions.k8s.io]
    resources: [pods, leases, customresourcedefinitions]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- template "bindery.hook" }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: bindery-uninstall
subjects:
  - kind: ServiceAccount
    name: bindery-uninstall
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- template "bindery.hook" }}
    helm.sh/hook-weight: "1"
  namespace: {{ .Release.Namespace | quote }}
spec:
  backoffLimit: 2
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: bindery-uninstall
      {{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: uninstall
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          {{- with .Values.image.pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          args: [after-helm-uninstall, {{ printf "--namespace=%s" .Release.Namespace | quote }}]
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
