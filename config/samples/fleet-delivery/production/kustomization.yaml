# Committed, for a Flux GitRepository to fetch:
#
#   kustomize build production > rendered/production/storefront.yaml
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: storefront
resources:
  - ../base
configMapGenerator:
  - name: storefront
    literals:
      - LOG_LEVEL=warn
      - CLUSTER=${{ provider.name }}
      - DOMAIN=${{ values.domain }}
