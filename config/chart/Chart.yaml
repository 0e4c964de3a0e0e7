apiVersion: v2
name: bindery
description: Use APIs that are operated in other Kubernetes clusters, and deliver manifests to fleets
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.29.0-0"
keywords: [multi-cluster, controller]
