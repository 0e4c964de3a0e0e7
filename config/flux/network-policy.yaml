# `flux install` closes the port of the artifacts to other namespaces. This opens it to bindery's pods alone.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: allow-bindery
  namespace: flux-system
spec:
  podSelector:
    matchLabels: {app: source-controller}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: bindery-system}
          podSelector:
            matchLabels: {app.kubernetes.io/name: bindery}
      ports:
        - {port: 9090, protocol: TCP}
