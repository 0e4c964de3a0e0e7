# What the controller needs whatever is bound.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bindery
  labels:
    app.kubernetes.io/name: bindery
rules:
  # It reads these, and gives them its finalizers.
  - apiGroups: [bindery.dev]
    resources: [bindings, fleetsyncs]
    verbs: [get, list, watch, patch]
  # It makes these for a FleetSync.
  - apiGroups: [bindery.dev]
    resources: [fleetmemberships]
    verbs: [get, list, watch, create, patch, delete]
  # It reports on all three.
  - apiGroups: [bindery.dev]
    resources: [bindings/status, fleetsyncs/status, fleetmemberships/status]
    verbs: [patch]
  # Some clusters ask for this of whoever writes an owner reference.
  - apiGroups: [bindery.dev]
    resources: [bindings/finalizers, fleetsyncs/finalizers, fleetmemberships/finalizers]
    verbs: [update]
  # This cluster's ID, and namespaceSelector.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # The providers' schemas are installed here.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch, create, patch, delete]
  # Kubeconfigs, claims and manifests.
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch, create, patch, delete]
  # Warnings on Bindings and bound objects, and the providers' Events.
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create, patch]
  # The admission webhook: its configuration, the role that owns that, and its Service.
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
  # A Binding's serviceAccountName, and --default-service-account.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [impersonate]
  # A FleetSync that reaches Google without a key.
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    verbs: [create]
  # A FleetSync of Cluster API clusters.
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get, list, watch]
  # The sourceRef of manifests.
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
    namespace: bindery-system
