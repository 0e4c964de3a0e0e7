# kubectl apply -n fleet -f bindings.yaml. Each Secret there with a label `env` holds the kubeconfig of a cluster.
apiVersion: bindery.dev/v1alpha1
kind: Binding
metadata:
  name: storefront-staging
spec:
  providerSelector:
    matchLabels: {env: staging}
  manifests:
    - configMapRef: {name: storefront-staging}
  wait: true
---
apiVersion: bindery.dev/v1alpha1
kind: Binding
metadata:
  name: storefront-production
spec:
  providerSelector:
    matchLabels: {env: production}
  manifests:
    - sourceRef: {kind: GitRepository, name: platform, path: rendered/production}
      substitute: true
  values:
    - set: {domain: shop.example.com}
    - providerSelector:
        matchLabels: {region: eu}
      set: {domain: shop.example.eu}
  wait: true
