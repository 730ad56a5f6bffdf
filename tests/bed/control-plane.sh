#!/usr/bin/env bash
# A real Kubernetes control plane on loopback, for tests: etcd, kube-apiserver,
# kube-controller-manager and kube-scheduler. No kubelet, no cloud provider.
#
#   control-plane.sh up DIR     install if needed, start, write DIR/admin.kubeconfig
#   control-plane.sh down DIR   stop the processes that `up` recorded, and no others
#   control-plane.sh serve DIR  `up`, then obey the lines stop-api and start-api on standard
#                               input, answering "done" to each; at its end, stop and remove DIR
#   control-plane.sh install    install only; print the folder with the programs
#
# After `up`, `. DIR/env` sets KUBECONFIG and puts kubectl on PATH.
# DIR/proxy-url is the API in plain HTTP, as the admin. DIR/log/audit.log lists
# the requests of service accounts.
# Logs are in DIR/log. `down` leaves DIR in place; `up` wants a new or empty one.
#
#   BED_K8S_VERSION  conda-forge kubernetes-server version (default 1.34.3)
#   BED_CONTROLLERS  kube-controller-manager's --controllers. The default is a
#                    few, without the node lifecycle controller, which marks a
#                    Node with no kubelet unreachable. Use '*' with a real kubelet.
#   BED_NO_ADMISSION admission plugins to turn off. The default turns off
#                    TaintNodesByCondition, which taints each new Node not-ready.
#                    Set it empty whenever the lifecycle controller runs.
#   BED_DEVICE_TAINTS true turns on DRA's device taints, which are alpha in 1.34.
#
# Needs bash, micromamba, flock, openssl and curl. Does not need root.
set -euo pipefail
# shellcheck source=/dev/null
. "$(dirname "$0")/ports.sh"

cache=${XDG_CACHE_HOME:-$HOME/.cache}/accelwatch-test-tools
version=${BED_K8S_VERSION:-1.34.3}
controllers=${BED_CONTROLLERS:-serviceaccount-controller,garbage-collector-controller}
no_admission=${BED_NO_ADMISSION-TaintNodesByCondition}
device_taints=${BED_DEVICE_TAINTS:-false}
gates=--feature-gates=DRADeviceTaints=$device_taints
prefix=$cache/k8s-$version
bin=$prefix/bin

die() { echo "control-plane: $*" >&2; exit 1; }

install_programs() {
  mkdir -p "$cache"
  (
    flock 9 # two test runs may share one cache
    [[ -e $prefix/.complete ]] && exit
    micromamba create -y -q -p "$prefix" -c conda-forge \
      "kubernetes-server=$version" "kubernetes-client=$version" etcd >&2
    touch "$prefix/.complete"
  ) 9>"$cache/.lock"
  mkdir -p "$cache/bin"
  [[ $cache/bin/kubectl -ef $bin/kubectl ]] || ln -sf "$bin/kubectl" "$cache/bin/"
}

# The start time of a live process; nothing if it is gone or a zombie.
# A pid together with its start time cannot be mistaken for a later process.
start_time() {
  local stat fields
  stat=$(cat "/proc/$1/stat" 2>/dev/null) || return 0
  read -ra fields <<<"${stat##*) }"
  [[ ${fields[0]} == Z ]] || echo "${fields[19]}"
}

alive() { [[ -n $2 && $(start_time "$1") == "$2" ]]; }

# start NAME ARGS...: an empty environment keeps proxy and cloud settings out.
start() {
  local name=$1; shift
  env -i "$bin/$name" "$@" </dev/null >>"$dir/log/$name.log" 2>&1 &
  disown
  echo "$name $! $(start_time $!)" >>"$dir/pids"
}

# wait_for WHAT COMMAND...: gives up after 5 minutes, or at once if a server died.
wait_for() {
  local what=$1 deadline=$((SECONDS + 300)) name pid started; shift
  until "$@" >/dev/null 2>&1; do
    while read -r name pid started; do
      alive "$pid" "$started" && continue
      tail -n 15 "$dir/log/$name.log" >&2
      die "$name exited"
    done <"$dir/pids"
    ((SECONDS < deadline)) || die "timed out waiting for $what; see $dir/log"
    sleep 0.3
  done
}

# cert NAME SUBJECT EXTENSION...: a key and a certificate signed by the test CA.
cert() {
  local name=$1 subject=$2 ext extensions=(); shift 2
  for ext in basicConstraints=CA:FALSE "$@"; do extensions+=(-addext "$ext"); done
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 \
    -CA "$pki/ca.crt" -CAkey "$pki/ca.key" -subj "$subject" "${extensions[@]}" \
    -keyout "$pki/$name.key" -out "$pki/$name.crt" 2>>"$dir/log/openssl.log"
}

# kubeconfig NAME SUBJECT: writes DIR/NAME.kubeconfig with a client certificate.
kubeconfig() {
  cert "$1" "$2" extendedKeyUsage=clientAuth
  cat >"$dir/$1.kubeconfig" <<YAML
apiVersion: v1
kind: Config
current-context: bed
contexts: [{name: bed, context: {cluster: bed, user: $1}}]
clusters:
  - name: bed
    cluster:
      server: https://127.0.0.1:$api_port
      certificate-authority-data: $(base64 -w0 "$pki/ca.crt")
users:
  - name: $1
    user:
      client-certificate-data: $(base64 -w0 "$pki/$1.crt")
      client-key-data: $(base64 -w0 "$pki/$1.key")
YAML
}

api() {
  curl -fsS --noproxy '*' --max-time 2 --cacert "$pki/ca.crt" \
    --cert "$pki/admin.crt" --key "$pki/admin.key" "https://127.0.0.1:$api_port$1"
}

start_api() {
  # A loopback advertise address is accepted only with the reconciler off.
  start kube-apiserver --etcd-servers="$etcd" "$gates" \
    --runtime-config="resource.k8s.io/v1alpha3=$device_taints" \
    --bind-address=127.0.0.1 --secure-port="$api_port" \
    --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \
    --tls-cert-file="$pki/apiserver.crt" --tls-private-key-file="$pki/apiserver.key" \
    --client-ca-file="$pki/ca.crt" --authorization-mode=Node,RBAC \
    --kubelet-client-certificate="$pki/admin.crt" --kubelet-client-key="$pki/admin.key" \
    --kubelet-preferred-address-types=InternalIP \
    --service-account-issuer=https://kubernetes.default.svc \
    --service-account-key-file="$pki/sa.key" \
    --service-account-signing-key-file="$pki/sa.key" \
    --service-cluster-ip-range=10.96.0.0/24 --allow-privileged=true \
    --audit-policy-file="$dir/audit.yaml" --audit-log-path="$dir/log/audit.log" \
    --audit-log-maxsize=4000 --profiling=false \
    --enable-admission-plugins=NodeRestriction \
    --disable-admission-plugins="$no_admission"
  wait_for kube-apiserver api /readyz
}

up() {
  [[ -z $(ls -A "$dir" 2>/dev/null) ]] || die "$dir is not empty"
  install_programs
  umask 077
  pki=$dir/pki
  mkdir -p "$pki" "$dir/log"
  trap down EXIT # a failed start leaves nothing running
  local ports=()
  # Below those that the kernel hands out, so none is lost while the API server restarts.
  free_ports 12000-19999 4
  etcd=http://127.0.0.1:${ports[0]} api_port=${ports[1]}
  local peer=http://127.0.0.1:${ports[2]} proxy=http://127.0.0.1:${ports[3]}

  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 \
    -subj /CN=bed-ca -addext keyUsage=critical,keyCertSign \
    -keyout "$pki/ca.key" -out "$pki/ca.crt" 2>>"$dir/log/openssl.log"
  openssl ecparam -name prime256v1 -genkey -noout -out "$pki/sa.key"
  cert apiserver /CN=kube-apiserver extendedKeyUsage=serverAuth \
    subjectAltName=IP:127.0.0.1,DNS:localhost,DNS:kubernetes.default.svc
  kubeconfig admin /O=system:masters/CN=admin
  kubeconfig controller-manager /CN=system:kube-controller-manager
  kubeconfig scheduler /CN=system:kube-scheduler

  start etcd --name=bed --data-dir="$dir/etcd" --logger=zap --unsafe-no-fsync \
    --listen-client-urls="$etcd" --advertise-client-urls="$etcd" \
    --listen-peer-urls="$peer" --initial-advertise-peer-urls="$peer" \
    --initial-cluster="bed=$peer"
  wait_for etcd curl -fsS --noproxy '*' --max-time 2 "$etcd/health"

  cat >"$dir/audit.yaml" <<YAML
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, userGroups: ["system:serviceaccounts:kube-system"]}
  - {level: Request, userGroups: ["system:serviceaccounts"]}
YAML
  start_api

  start kube-controller-manager --kubeconfig="$dir/controller-manager.kubeconfig" \
    --secure-port=0 --leader-elect=false "$gates" --controllers="$controllers" \
    --use-service-account-credentials --root-ca-file="$pki/ca.crt" \
    --service-account-private-key-file="$pki/sa.key" \
    --flex-volume-plugin-dir="$dir/flexvolume"
  start kube-scheduler --kubeconfig="$dir/scheduler.kubeconfig" \
    --secure-port=0 --leader-elect=false "$gates"
  start kubectl proxy --kubeconfig="$dir/admin.kubeconfig" --address=127.0.0.1 --port="${ports[3]}"
  printf %s "$proxy" >"$dir/proxy-url"
  wait_for "kubectl proxy" curl -fsS --noproxy '*' --max-time 2 "$proxy/readyz"
  # No pod can be created before its namespace has a default service account.
  wait_for kube-controller-manager api /api/v1/namespaces/default/serviceaccounts/default

  printf "export KUBECONFIG=%q\nexport PATH=%q:\$PATH\n" "$dir/admin.kubeconfig" "$bin:$cache/bin" >"$dir/env"
  trap - EXIT
  echo "control plane ready at https://127.0.0.1:$api_port; run: . $dir/env"
}

# stop [NAME]: kills one server, or all. None holds anything worth a clean exit.
stop() {
  local name pid started kept=''
  while read -r name pid started; do
    if [[ $name != "${1:-$name}" ]]; then
      kept+="$name $pid $started"$'\n'
    elif alive "$pid" "$started"; then
      kill -KILL "$pid" 2>/dev/null || true
      while alive "$pid" "$started"; do sleep 0.05; done
    fi
  done <"$dir/pids"
  printf %s "$kept" >"$dir/pids"
}

down() { [[ ! -f $dir/pids ]] || stop; }

serve() {
  local order
  up >/dev/null
  trap 'down; rm -rf "$dir"' EXIT
  while echo 'done' && read -r order; do
    case $order in
      stop-api) stop kube-apiserver ;;
      start-api) start_api ;;
      *) die "unknown order: $order" ;;
    esac
  done
}

case ${1:-}:$# in
  up:2 | down:2 | serve:2) dir=$(realpath -m "$2"); "$1" ;;
  install:1) install_programs; echo "$bin" ;;
  *) die "usage: $0 up DIR | down DIR | serve DIR | install" ;;
esac
