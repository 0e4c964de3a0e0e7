{{- /* An older CRD would silently drop what the controller has to remember. */}}
{{- $installed := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "bindings.bindery.dev" }}
{{- if $installed }}
{{- $have := (first $installed.spec.versions).schema.openAPIV3Schema.properties }}
{{- $need := (first (.Files.Get "crds/bindings.yaml" | fromYaml).spec.versions).schema.openAPIV3Schema.properties }}
{{- range $part := list "spec" "status" }}
{{- range $field, $_ := (get $need $part).properties }}
{{- if not (hasKey (get $have $part).properties $field) }}
{{- fail "the installed CRDs are older than this chart, and Helm never upgrades them; first run: helm show crds CHART | kubectl apply --server-side --force-conflicts -f -" }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
