apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bindery
  labels:
    app.kubernetes.io/name: bindery
rules:
  - apiGroups: [bindery.dev]
    resources: [bindings, fleetsyncs]
    verbs: [get, list, watch, patch]
  - apiGroups: [bindery.dev]
    resources: [fleetmemberships]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [bindery.dev]
    resources: [bindings/status, fleetsyncs/status, fleetmemberships/status]
    verbs: [patch]
  - apiGroups: [bindery.dev]
    resources: [bindings/finalizers, fleetsyncs/finalizers, fleetmemberships/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [bindery]
    verbs: [get, create, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [bindery]
    verbs: [get]
  - apiGroups: [""]
    resources: [services]
    resourceNames: [bindery-webhook]
    verbs: [get]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [impersonate]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    verbs: [create]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get, list, watch]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [gitrepositories, ocirepositories, buckets]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: bindery
  labels:
    app.kubernetes.io/name: bindery
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: bindery
subjects:
  - kind: ServiceAccount
    name: bindery
    namespace: {{ .Release.Namespace | quote }}
