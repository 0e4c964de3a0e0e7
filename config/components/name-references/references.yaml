# A name is rewritten only if the build has an object of that name.
#
# kustomize cannot see whether a claim is for secrets or configmaps, so do not give a claimed Secret and a
# ConfigMap one name. defaultProvider is left alone: it names a provider, which need not be a Secret.
nameReference:
  - kind: Secret
    version: v1
    fieldSpecs:
      - {group: bindery.dev, kind: Binding, path: spec/kubeconfigSecretRef/name}
      - {group: bindery.dev, kind: Binding, path: spec/providers/kubeconfigSecretRef/name}
      - {group: bindery.dev, kind: Binding, path: spec/manifests/secretRef/name}
      - {group: bindery.dev, kind: Binding, path: spec/permissionClaims/names}
      - {group: bindery.dev, kind: FleetSync, path: spec/gcp/credentialsSecretRef/name}
  - kind: ConfigMap
    version: v1
    fieldSpecs:
      - {group: bindery.dev, kind: Binding, path: spec/manifests/configMapRef/name}
      - {group: bindery.dev, kind: Binding, path: spec/permissionClaims/names}
  - kind: ServiceAccount
    version: v1
    fieldSpecs:
      - {group: bindery.dev, kind: Binding, path: spec/serviceAccountName}
      - {group: bindery.dev, kind: FleetSync, path: spec/gcp/federation/serviceAccountName}
  - kind: FleetSync
    group: bindery.dev
    fieldSpecs:
      - group: bindery.dev
        kind: Binding
        path: spec/providerSelector/matchLabels/bindery.dev\/fleet
  - kind: Binding
    group: bindery.dev
    fieldSpecs:
      - {group: bindery.dev, kind: Binding, path: spec/dependsOn/name}
  - kind: GitRepository
    group: source.toolkit.fluxcd.io
    fieldSpecs:
      - {group: bindery.dev, kind: Binding, path: spec/manifests/sourceRef/name}
  - kind: OCIRepository
    group: source.toolkit.fluxcd.io
    fieldSpecs:
      - {group: bindery.dev, kind: Binding, path: spec/manifests/sourceRef/name}
  - kind: Bucket
    group: source.toolkit.fluxcd.io
    fieldSpecs:
      - {group: bindery.dev, kind: Binding, path: spec/manifests/sourceRef/name}
