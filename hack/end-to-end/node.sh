# shellcheck shell=bash
# A consumer with one real node, and a provider without any. There is no kube-proxy and no DNS, so the
# API server calls a Service by its endpoints.

readonly HOST=10.244.0.1

fail() {
  echo "hack/e2e: $*" >&2
  exit 1
}

# Repeats a command until it succeeds, for up to two minutes.
eventually() {
  local deadline=$((SECONDS + 120))
  until "$@" >"$HOME/attempt" 2>&1; do
    ((SECONDS < deadline)) || fail "gave up on: $*"$'\n'"$(<"$HOME/attempt")"
    sleep 0.5
  done
}

daemon() {
  "$@" >"$HOME/${1##*/}.log" 2>&1 &
}

# The kubelet and containerd would otherwise write to the host's directories, cgroups and kernel settings.
shield_host() {
  local path setting
  for path in /run /var/log /var/lib "$HOME"; do
    if [[ -d $path ]]; then mount -t tmpfs tmpfs "$path"; fi
  done
  mount --make-rshared "$HOME"
  for path in $(findmnt --noheadings --list --output TARGET --types cgroup,cgroup2); do mount -o remount,bind,ro "$path"; done
  for path in /proc/sys/kernel /proc/sys/vm; do mount -o bind,ro "$path" "$path"; done
  # It starts only if it finds these values.
  for setting in vm/overcommit_memory:1 kernel/panic:10 kernel/panic_on_oops:1; do
    path=$(mktemp -p "$HOME")
    echo "${setting#*:}" >"$path"
    mount --bind "$path" "/proc/sys/${setting%:*}"
  done
}

start_network() {
  hostname node
  # A bridge without an address of its own borrows a pod's. When that pod goes, the others are cut off until ARP notices.
  ip -batch - <<END
link set lo up
link add pods up address 02:00:0a:f4:00:01 type bridge
address add $HOST/24 dev pods
address add fd00:244::1/64 dev pods nodad
address add 10.0.0.1/32 dev lo
END
  mkdir "$HOME/cni"
  cat >"$HOME/cni/pods.conflist" <<END
{
  "cniVersion": "1.0.0",
  "name": "pods",
  "plugins": [{"type": "bridge", "bridge": "pods", "ipam": {
    "type": "host-local",
    "ranges": [[{"subnet": "10.244.0.0/24"}], [{"subnet": "fd00:244::/64"}]],
    "routes": [{"dst": "0.0.0.0/0"}]
  }}]
}
END
}

# Pods reach the consumer at 10.0.0.1:443, its Service's address. The contexts are those of the manual.
start_control_planes() {
  local name
  CLUSTERS_FAST=1 CLUSTERS_PORT=443 CLUSTERS_ADDRESS=$HOST \
    CLUSTERS_APISERVER_FLAGS="--bind-address=0.0.0.0 --advertise-address=$HOST --kubelet-preferred-address-types=InternalIP --enable-aggregator-routing" \
    hack/clusters up "$HOME/clusters" consumer provider
  for name in consumer provider; do cp "$HOME/clusters/$name.kubeconfig" "$HOME/$name.yaml"; done
  mkdir -p "$HOME/.kube"
  KUBECONFIG=$HOME/consumer.yaml:$HOME/provider.yaml kubectl config view --flatten >"$HOME/.kube/config"
  hack/clusters manage "$HOME/clusters" consumer '*'
  daemon kube-scheduler --kubeconfig "$HOME/consumer.yaml" --leader-elect=false --secure-port=0
}

start_runtime() {
  local image
  printf '%s\n' '#!/bin/sh' 'exec runc --rootless=true "$@"' >"$HOME/runc"
  chmod +x "$HOME/runc"
  cat >"$HOME/containerd.toml" <<END
version = 2
root = "$HOME/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "registry.example.com/sleep:1"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = {conf_dir = "$HOME/cni", bin_dir = "$RUNTIME/usr/lib/cni"}
containerd.runtimes.runc = {runtime_type = "io.containerd.runc.v2", options = {BinaryName = "$HOME/runc"}}
END
  # The soft limit that containerd 2 gives its containers.
  (ulimit -Sn 1024 && daemon containerd --config "$HOME/containerd.toml")
  eventually ctr version
  write_sleep_image
  for image in "$STAGE"/*.tar "$HOME/sleep.tar"; do ctr --namespace k8s.io images import "$image" >/dev/null; done
}

# Both the sandbox of every pod, and a workload to deliver.
write_sleep_image() (
  mkdir "$HOME/sleep" && cd "$HOME/sleep" || exit
  install "$(find "$RUNTIME" -type f -path '*/bin/busybox')" busybox
  tar -cf layer.tar busybox
  printf '{"os": "linux", "architecture": "%s", "config": {"Entrypoint": ["/busybox"], "Cmd": ["sleep", "1d"]},
    "rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}}' "$ARCHITECTURE" "$(sha256sum layer.tar | cut -c -64)" >config.json
  echo '[{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": ["registry.example.com/sleep:1"]}]' >manifest.json
  tar -cf ../sleep.tar manifest.json config.json layer.tar
)

start_kubelet() {
  cat >"$HOME/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {webhook: {enabled: false}, anonymous: {enabled: true}}
authorization: {mode: AlwaysAllow}
# It may manage neither cgroups, nor the disk, nor the firewall.
featureGates: {KubeletInUserNamespace: true}
cgroupsPerQOS: false
enforceNodeAllocatable: []
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: {}
failSwapOn: false
makeIPTablesUtilChains: false
resolvConf: ""
volumePluginDir: $HOME/volume-plugins
END
  daemon kubelet --config "$HOME/kubelet.yaml" --kubeconfig "$HOME/consumer.yaml" --node-ip "$HOST" \
    --root-dir "$HOME/kubelet" --cert-dir "$HOME/kubelet"
  eventually kubectl wait node/node --for=condition=Ready --timeout=1s
}

start_node() {
  export HOME=$STAGE/work
  ARCHITECTURE=$(dpkg --print-architecture)
  shield_host
  start_network
  start_runtime
  start_control_planes
  start_kubelet
}
