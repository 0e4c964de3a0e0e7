# shellcheck shell=bash
# What hack/e2e checks. Each scenario installs bindery in its own way, and leaves the consumer without it.

# shellcheck disable=SC2034 # hack/end-to-end/run reads it
readonly SCENARIOS=(quick_start kustomize_install helm_install)
readonly IMAGE=registry.example.com/bindery

# Succeeds if the command after TEXT prints that text.
prints() {
  local output
  output=$("${@:2}" 2>&1) || true
  echo "$output"
  [[ $output == *"$1"* ]]
}

assert_no_finalizers() {
  local kinds
  kinds=$(kubectl api-resources --verbs=list -o name | grep -E '^secrets$|bindery.dev|example.com' | paste -sd ,)
  kubectl get "$kinds" -A -o jsonpath='{range .items[*]}{.kind} {.metadata.name} {.metadata.finalizers}{"\n"}{end}' >"$HOME/finalizers"
  if grep bindery.dev/ "$HOME/finalizers"; then fail "those objects still have a finalizer of ours"; fi
}

assert_restricted() {
  prints 'enforce=restricted' kubectl get namespace bindery-system --show-labels >/dev/null ||
    fail "the namespace does not enforce the restricted profile"
}

# Prints the commands of a page, each ended by a NUL. It leaves out the way without an image.
commands_of() {
  awk '/^```/ { inside = /sh$/ && !skip; skip = 0; next }
    /^Or, without an image/ { skip = 1 }
    inside { printf "%s%c", $0, /[\\|]$/ ? 10 : 0 }' "$1"
}

# As a person would: the operator gets another terminal, a question is answered, and a `get` is tried again.
follow() {
  case $1 in
    'cargo run --example operator -- '*) eval "daemon $BUILT/examples/operator ${1#* -- }" ;;
    *' unbind '*) eval "$1 --yes" ;;
    *' get '*) eventually eval "$1" ;;
    *) eval "$1" ;;
  esac
}

quick_start() {
  local command commands
  mapfile -d '' commands < <(commands_of docs/quick-start.md)
  ((${#commands[@]} >= 10)) || fail "the quick start has only ${#commands[@]} commands"
  mkdir "$HOME/checkout"
  ln -s "$PWD/hack" "$HOME/checkout"
  awk '/^```/ { inside = /yaml$/; next } inside' docs/quick-start.md >"$HOME/checkout/orders.yaml"
  pushd "$HOME/checkout" >/dev/null || exit
  for command in "${commands[@]}"; do
    echo "\$ $command"
    follow "$command"
  done
  popd >/dev/null || exit
  [[ -z $(kubectl --context provider get databases -n team-a-dbs -o name) ]] || fail "the copy has stayed"
  assert_restricted
  bindery uninstall --yes
  assert_no_finalizers
}

# Makes a Deployment that runs busybox with these arguments the one manifest of the Binding `web`.
publish() {
  kubectl -n fleet create configmap web --dry-run=client -o yaml --from-file=web.yaml=/dev/stdin <<END | kubectl apply -f -
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  minReadySeconds: 3
  progressDeadlineSeconds: $1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 0
      containers: [{name: web, image: "registry.example.com/sleep:1", args: [$2]}]
END
}

kustomize_install() {
  mkdir "$HOME/overlay"
  cp -r config "$HOME/overlay"
  echo "{resources: [config/default], images: [{name: bindery, newName: $IMAGE}]}" >"$HOME/overlay/kustomization.yaml"
  kubectl apply -k "$HOME/overlay"
  assert_restricted
  kubectl -n bindery-system rollout status deployment/bindery --timeout=2m

  # Only the consumer has a node, and manifests may go there too.
  kubectl create namespace fleet
  kubectl -n fleet create secret generic self --from-file=kubeconfig="$HOME/consumer.yaml"
  publish 600 'sleep, 1d'
  kubectl apply -f - <<END
apiVersion: bindery.dev/v1alpha1
kind: Binding
metadata: {name: web, namespace: fleet}
spec: {kubeconfigSecretRef: {name: self}, manifests: [{configMapRef: {name: web}}], wait: true}
END
  kubectl -n fleet wait --for=condition=Ready bind/web --timeout=2m
  prints 1/1 kubectl -n shop get deployment web || fail "the Binding was Ready before its pod was"
  publish 10 '"false"'
  eventually prints ProgressDeadlineExceeded kubectl -n fleet get bind web
  kubectl -n fleet wait --for=condition=Stalled bind/web --timeout=10s
  publish 600 'sleep, 2d'
  kubectl -n fleet wait --for=condition=Ready bind/web --timeout=2m

  kubectl -n fleet patch bind web --type=merge -p '{"spec": {"rollout": {"stages": [{"name": "canary"}]}}}'
  bindery -n fleet rollout status web --watch --timeout 2m
  publish 10 '"false"'
  prints 'RolledBack: revision' bindery -n fleet rollout status web --watch --timeout 2m || fail "the crash was not rolled back"
  kubectl -n shop rollout status deployment/web --timeout=2m
  prints '"2d"' kubectl -n shop get pods -o jsonpath='{.items[*].spec.containers[0].args}' || fail "the good pod is gone"

  # In the wrong order: the controller goes first, and so the CRDs cannot.
  kubectl -n bindery-system delete deployment bindery --cascade=foreground
  kubectl delete -k "$HOME/overlay" --wait=false --ignore-not-found
  bindery uninstall --yes
  assert_no_finalizers
  kubectl -n shop get deployment web
  kubectl delete namespace fleet shop bindery-system --ignore-not-found --timeout=2m
}

databases() {
  local number
  for number in $(seq "$1" "$2"); do
    echo "{\"apiVersion\": \"example.com/v1\", \"kind\": \"Database\", \"metadata\": {\"name\": \"db-$number\"}, \"spec\": {\"size\": \"$3\"}}"
  done
}

# Both sides have the same COUNT objects, with the same spec and status, and every Secret has come down.
in_sync() {
  local fields='jsonpath={range .items[*]}{.metadata.name} {.spec.size} {.status.conditions[0].message}{"\n"}{end}'
  kubectl -n team-b get databases -o "$fields" >"$HOME/sources"
  kubectl --context provider -n team-b-dbs get databases -o "$fields" | diff - "$HOME/sources" &&
    (($(awk '$2 == $NF && NF > 2' "$HOME/sources" | wc -l) == $1)) &&
    (($(kubectl -n team-b get secrets -o name | grep -c connection) == $1))
}

copy_uids() {
  kubectl --context provider -n team-b-dbs get databases -o jsonpath='{.items[*].metadata.uid}'
}

leader() {
  kubectl -n bindery-system get lease bindery -o jsonpath='{.spec.holderIdentity}' | cut -d _ -f 1
}

assert_fit_for_a_real_node() {
  local address limits
  address=$(kubectl -n bindery-system get pod "$(leader)" -o jsonpath='{.status.podIPs[1].ip}')
  curl --fail --silent --show-error "http://[$address]:8080/healthz"
  limits=$(grep 'open files' "/proc/$(pgrep -f -n 'bindery controller')/limits")
  awk '{ exit $4 != $5 }' <<<"$limits" || fail "the soft limit was not raised: $limits"
}

# Succeeds if the consumer passes on the provider's refusal of a huge Database.
is_warned() {
  databases 0 0 huge >"$HOME/huge.json"
  prints 'too large for this provider' kubectl -n team-b apply --dry-run=server -f "$HOME/huge.json"
}

ca_bundle() {
  kubectl get validatingwebhookconfiguration bindery -o jsonpath='{.webhooks[0].clientConfig.caBundle}'
}

# No call may be lost while the replicas move to a new certificate.
assert_admission_across_a_rotation() {
  local before end
  kubectl --context provider apply -f - <<END
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: sizes}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [example.com], apiVersions: [v1], resources: [databases], operations: [CREATE]}]}
  validations: [{expression: "object.spec.size != 'huge'", message: too large for this provider}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: sizes}
spec: {policyName: sizes, validationActions: [Deny]}
END
  eventually is_warned
  before=$(ca_bundle)
  kubectl -n bindery-system delete secret bindery-webhook
  end=$((SECONDS + 15))
  while ((SECONDS < end)); do is_warned >"$HOME/attempt" || fail "a call was lost: $(<"$HOME/attempt")"; done
  [[ $(ca_bundle) != "$before" ]] || fail "the certificate was not replaced"
}

helm_install() {
  local helm=(helm -n bindery-system) options=(--set "image.repository=$IMAGE" --wait --timeout 2m) uids load first
  kubectl apply -f config/manager/namespace.yaml
  assert_restricted
  "${helm[@]}" install bindery "$STAGE/released/config/chart" "${options[@]}"
  kubectl --context provider apply -f hack/examples/database-crd.yaml
  kubectl --context provider wait --for=condition=Established crd/databases.example.com
  pgrep -x operator >/dev/null || daemon "$BUILT/examples/operator" "$HOME/provider.yaml"
  kubectl create namespace team-b
  bindery --context provider export db -n team-b-dbs --resource databases.example.com \
    --from-provider 'secrets/{.metadata.name}-connection' | kubectl apply -n team-b -f -
  kubectl -n team-b wait --for=condition=Ready bind/db --timeout=2m
  databases 1 20 small | kubectl -n team-b apply -f - >/dev/null
  eventually in_sync 20
  uids=$(copy_uids)

  options+=(--set replicas=2)
  prints 'older than this chart' "${helm[@]}" upgrade bindery config/chart "${options[@]}" || fail "old CRDs were accepted"
  helm show crds config/chart | kubectl apply --server-side --force-conflicts -f -
  "${helm[@]}" upgrade bindery config/chart "${options[@]}"
  eventually eval '! pgrep -f "bindery controller" | sed -n 3p | grep .'
  bindery -n team-b reconcile db
  [[ $(copy_uids) == "$uids" ]] || fail "the upgrade has replaced copies"
  assert_fit_for_a_real_node
  assert_admission_across_a_rotation

  first=$(leader)
  {
    databases 21 150 small | kubectl -n team-b apply -f -
    databases 1 100 large | kubectl -n team-b apply -f -
    databases 121 150 small | kubectl -n team-b delete --wait=false -f -
  } >/dev/null &
  load=$!
  eventually kubectl --context provider -n team-b-dbs get database db-30
  kubectl -n bindery-system delete pod "$first"
  wait "$load"
  eventually in_sync 120
  [[ $(leader) != "$first" ]] || fail "the leader has not changed"
  eventually is_warned
  kubectl -n team-b wait --for=condition=Ready bind/db --timeout=2m

  uids=$(copy_uids)
  "${helm[@]}" uninstall bindery --wait --timeout 3m
  assert_no_finalizers
  kubectl wait --for=delete validatingwebhookconfiguration/bindery --timeout=1m
  kubectl delete namespace team-b --timeout=2m
  [[ $(copy_uids) == "$uids" ]] || fail "uninstalling has changed the copies"
}
