# The install: kubectl apply -k config/default
#
# No image is published. Build one with hack/image, push it, and name it here or in an overlay:
#
#   images:
#     - {name: bindery, newName: registry.example.com/bindery}
#
# `bindery install` embeds the same files and applies them as they are, so they are complete without kustomize.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../crd
  - ../rbac
  - ../manager
