# Packed into a ConfigMap:
#
#   kustomize build staging | bindery pack storefront-staging | kubectl apply --server-side -n fleet -f -
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: storefront-staging
resources:
  - ../base
images:
  - {name: docker.io/nginxinc/nginx-unprivileged, newTag: "1.29"}
configMapGenerator:
  - name: storefront
    literals: [LOG_LEVEL=debug]
