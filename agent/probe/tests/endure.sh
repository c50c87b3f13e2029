#!/bin/sh
# Runs on a board with two CPUs, under a real-time load: loads the probe, traces and unloads it,
# ROUNDS times. The agent is killed at another moment of each round.
#
#   endure.sh ROUNDS      with dovetrace_probe.ko in /lib, and reader in PATH
set -eu

start_agent() {
    dovetrace-agent --probe on --output /tmp/endure.dvt --buffer-kb 64 > /dev/null 2>&1 &
    agent=$!
}

wait_for_tracing() {
    until grep -qs . "/sys/kernel/tracing/instances/dovetrace-$agent/set_event" &&
        grep -qs 1 "/sys/kernel/tracing/instances/dovetrace-$agent/tracing_on"; do
        kill -0 "$agent"
        usleep 10000
    done
}

round=0
while [ $((round += 1)) -le "$1" ]; do
    insmod /lib/dovetrace_probe.ko
    if [ $((round % 5)) = 0 ]; then
        reader
    else
        start_agent
        [ $((round % 5)) = 1 ] || wait_for_tracing
        usleep $((round * 7919 % 60000))
        if [ $((round % 5)) = 2 ] && rmmod dovetrace_probe 2> /dev/null; then
            echo "The probe was unloaded while it was in use."
            exit 1
        fi
        kill -KILL "$agent"
        wait "$agent" 2> /dev/null || [ $? = 137 ]
        rm -f /tmp/endure.dvt*
    fi
    rmmod dovetrace_probe
done

# A CPU goes and comes back during a recording.
insmod /lib/dovetrace_probe.ko
start_agent
wait_for_tracing
last=/sys/devices/system/cpu/cpu$(($(grep -c ^processor /proc/cpuinfo) - 1))
for online in 0 1 0 1; do
    echo $online > "$last/online"
    usleep 100000
done
kill "$agent"
wait "$agent"
rmmod dovetrace_probe

if dmesg | grep -E 'WARNING:|BUG:|Oops|Call [Tt]race'; then exit 1; fi
echo "The probe endured $1 rounds."
