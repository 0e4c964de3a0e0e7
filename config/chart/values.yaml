# With these values the chart renders what config/default does, but for the Namespace. Names are fixed, since a
# cluster has one release.
#
# Helm installs CRDs and never upgrades them, so before `helm upgrade` run:
#   helm show crds CHART | kubectl apply --server-side --force-conflicts -f -

image:
  # No image is published: build one with hack/image, push it, and name it here.
  repository: bindery
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: ""
imagePullSecrets: []

# One leads and the others stand by. More than one adds a PodDisruptionBudget.
replicas: 1

# The account that a Binding acts as when it names none, in the Binding's own namespace.
defaultServiceAccount: ""
# The servers and proxies that kubeconfigs may name, as host, host:port or *.suffix. Empty: any.
allowedServers: []
# text or json. Default: text.
logFormat: ""
# More flags of `bindery controller`, such as --poll-window=30s.
extraArgs: []
# More environment variables, such as {name: RUST_LOG, value: debug}.
extraEnv: []

rbac:
  # The API groups that can be bound.
  boundGroups: ["*"]

serviceAccount:
  annotations: {}

resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 512Mi

podAnnotations:
  prometheus.io/scrape: "true"
  prometheus.io/port: "8080"
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
