#!/usr/bin/env bash
# Runs the guest: Debian 12 with Debian's kernel and systemd, in QEMU under software emulation.
#
#   vm.sh serve DIR [PORT]     start the guest and print "started"; when standard input ends,
#                              power it off and remove DIR
#   vm.sh wait DIR [BOOT_ID]   wait until it has booted, with another id than BOOT_ID
#   vm.sh run DIR SCRIPT       run shell text in it as root; input, output and status pass through
#   vm.sh monitor DIR ORDER    give QEMU's monitor an order, such as `device_del gpu1`
#
# The guest has the PCIe cards gpu0 and gpu1 in the hot-plug slots slot0 and slot1, and a spare
# network card, rdma0, that leads nowhere. It reaches only PORT of this machine's loopback, at
# 192.0.2.100. DIR/agent-url leads to the agent's port in it, and DIR/console.log is its console.
# Its disk outlives a reboot, but not `serve`.
set -euo pipefail
# shellcheck source=/dev/null
. "$(dirname "$0")/cache.sh"
# shellcheck source=/dev/null
. "$(dirname "$0")/../ports.sh"
: "${cache:?}" "${tools:?}" "${root:?}" "${image:?}"
use_tools

# Emulation on a loaded machine is slow, so this is far more than a boot or a command should take.
patience=900

kernel_arguments=(
  root=/dev/vda rw console=ttyS0 loglevel=5 net.ifnames=0 mitigations=off no_timer_check cryptomgr.notests panic=5
  # systemd's own limit of 90 s would fail units on a loaded machine.
  "systemd.default_timeout_start_sec=$patience" systemd.show_status=error
)

# Commands share one connection, because each handshake costs the emulated processor a second.
write_ssh_config() {
  cat >"$dir/ssh_config" <<CONFIG
Host guest
  HostName 127.0.0.1
  Port $1
  User root
  IdentityFile "$cache/key"
  IdentitiesOnly yes
  IdentityAgent none
  BatchMode yes
  StrictHostKeyChecking no
  UserKnownHostsFile /dev/null
  KexAlgorithms curve25519-sha256
  LogLevel ERROR
  ControlMaster auto
  ControlPath "$dir/ssh"
  ControlPersist yes
CONFIG
}

start_qemu() {
  local ports=() cards=() card network=user,id=net,restrict=on,ipv6=off,net=192.0.2.0/24
  free_ports 10500-11999 2 # below those that the kernel hands out
  write_ssh_config "${ports[0]}"
  printf %s "http://127.0.0.1:${ports[1]}" >"$dir/agent-url"
  network+=,hostfwd=tcp:127.0.0.1:${ports[0]}-192.0.2.15:22,hostfwd=tcp:127.0.0.1:${ports[1]}-192.0.2.15:10473
  [[ -z $1 ]] || network+=",guestfwd=tcp:192.0.2.100:$1-cmd:socat - TCP:127.0.0.1:$1"
  # A virtio device has AER and a function-level reset. guest/bed_pci.c gives it NVIDIA's ids.
  for card in 0 1; do
    cards+=(-device "pcie-root-port,id=slot$card,chassis=$((card + 1)),addr=$((10 + card))"
      -device "virtio-rng-pci,id=gpu$card,bus=slot$card,aer=on")
  done
  # setpriv ends QEMU even if this script is killed. The disk's changes go to a nameless file in DIR.
  TMPDIR=$dir QEMU_MODULE_DIR=$tools/usr/lib/x86_64-linux-gnu/qemu setpriv --pdeathsig KILL \
    qemu-system-x86_64 -L "$tools/usr/share/qemu" -L "$tools/usr/share/seabios" \
    -nodefaults -no-user-config -display none -machine q35 -accel tcg -smp 1 -m 1024 \
    -global ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off \
    -kernel "$root/vmlinuz" -initrd "$root/initrd.img" \
    -append "${kernel_arguments[*]}" \
    -drive "file=$image,format=raw,if=virtio,snapshot=on" \
    -netdev "$network" -device virtio-net-pci,netdev=net,romfile=,mac=52:54:00:00:00:01 \
    -netdev hubport,id=rdma0,hubid=0 -device virtio-net-pci,netdev=rdma0,romfile=,mac=52:54:00:00:00:02 \
    "${cards[@]}" -serial "file:$dir/console.log" -monitor "unix:$dir/monitor,server=on,wait=off" \
    </dev/null >"$dir/qemu.log" 2>&1 &
  qemu=$!
  echo "$qemu" >"$dir/pid"
}

power_off() {
  kill -KILL "$qemu" 2>/dev/null || true
  wait "$qemu" 2>/dev/null || true
  rm -rf "$dir"
}

serve() {
  is_installed || die "the image is missing or out of date: run tests/bed/vm/install.sh"
  [[ -z $(ls -A "$dir" 2>/dev/null) ]] || die "$dir is not empty"
  mkdir -p "$dir"
  start_qemu "${1:-}"
  trap power_off EXIT
  echo started
  while read -r _; do :; done
}

run() { timeout --verbose "$patience" ssh -F "$dir/ssh_config" guest "$1"; }

await_boot() {
  local deadline=$((SECONDS + patience)) id
  # The shared connection belongs to the last boot.
  ssh -F "$dir/ssh_config" -O exit guest 2>/dev/null || true
  # QEMU accepts a connection even while the guest is down, so each try needs a limit.
  until id=$(timeout 60 ssh -F "$dir/ssh_config" -S none -o ConnectTimeout=8 guest \
    cat /proc/sys/kernel/random/boot_id </dev/null 2>/dev/null) && [[ $id != "${1:-}" ]]; do
    kill -0 "$(<"$dir/pid")" 2>/dev/null || die "QEMU has exited: $(<"$dir/qemu.log")"
    ((SECONDS < deadline)) || die "waited $patience s for a boot"
    sleep 1
  done
  # A unit that failed is for the test to judge.
  run 'systemctl is-system-running --wait >/dev/null || true' </dev/null
}

# Prints the answer without the monitor's greeting and prompts.
monitor() {
  echo "$1" | socat -t "$patience" - "UNIX-CONNECT:$dir/monitor" |
    tr -d '\r' | sed -e '/^QEMU .* monitor/d' -e '/^(qemu)/d'
}

dir=$(realpath -m "${2:-.}")
case ${1:-}:$# in
  serve:[23] | run:3 | monitor:3) "$1" "${@:3}" ;;
  wait:[23]) await_boot "${@:3}" ;;
  *) die "usage: see the top of $0" ;;
esac
