apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../manager
nameSuffix: -shard-1
labels:
  - includeSelectors: true
    pairs:
      app.kubernetes.io/instance: bindery-shard-1
      bindery.dev/shard: shard-1
patches:
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --shard-selector=bindery.dev/shard=shard-1
  # config/default brings the Service and the Namespace.
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: Service
      metadata:
        name: bindery-webhook
        namespace: bindery-system
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: Namespace
      metadata:
        name: bindery-system
