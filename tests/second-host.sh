# shellcheck shell=sh
# For a script that has a network namespace of its own. Makes a second one, which lasts as long as the script,
# and joins the two by the links rail0 and rail1. This end of rail0 is 192.0.2.1.
# `there COMMAND` runs a command in it, and $other is a process in it.

unshare --net tail --pid=$$ --follow /dev/null &
other=$!
trap 'kill $other && wait $other 2> /dev/null || true' EXIT
tries=0
while [ "$(readlink /proc/$other/ns/net)" = "$(readlink /proc/$$/ns/net)" ] && [ $((tries += 1)) -lt 1000 ]; do
    sleep 0.01
done
there() { nsenter --target $other --net "$@"; }

ip link set lo up
there ip link set lo up
for link in 0 1; do
    ip link add rail$link type veth peer name rail$link netns $other
    ip address add 192.0.2.$((link * 4 + 1))/30 dev rail$link
    there ip address add 192.0.2.$((link * 4 + 2))/30 dev rail$link
    ip link set rail$link up
    there ip link set rail$link up
done
# The kernel reports a carrier a moment later.
while [ "$({ ip -brief link && there ip -brief link; } | grep -c ' UP ')" -lt 4 ] && [ $((tries += 1)) -lt 2000 ]; do
    sleep 0.01
done
