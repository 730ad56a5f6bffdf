# shellcheck shell=bash
# Hands out loopback ports to control-plane.sh and vm/vm.sh, of which several run at once.

# free_ports FIRST-LAST N: fills `ports` with N that are free.
#
# A server binds its port only later, or lets go of it for a restart. So each port is also claimed
# with a lock, which lasts until this shell and all that it has started have ended.
free_ports() {
  local claims=${XDG_CACHE_HOME:-$HOME/.cache}/accelwatch-test-tools/ports port claim
  mkdir -p "$claims"
  ports=()
  for port in $(shuf -i "$1" -n 100); do
    (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null && continue
    exec {claim}>"$claims/$port"
    if flock --nonblock "$claim"; then ports+=("$port"); else exec {claim}>&-; fi
    ((${#ports[@]} < $2)) || return 0
  done
  die "found no free ports"
}
