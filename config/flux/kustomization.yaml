# For Bindings with a sourceRef: kubectl apply -k config/flux
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - network-policy.yaml
