#!/bin/sh
# Runs on a board with two CPUs, under a real-time load: loads the probe, traces and unloads it,
# ROUNDS times. In every Nth round the agent traces, and in the others reader.c. The agent always,
# and that reader often, is killed at another moment.
#
#   endure.sh ROUNDS N      with dovetrace_probe.ko in /lib, and reader in PATH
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

kill_after() {
    usleep "$1"
    # One that has ended by itself must have succeeded.
    kill -KILL $! 2> /dev/null || true
    wait $! 2> /dev/null || [ $? = 137 ]
}

round=0 agents=0
while [ $((round += 1)) -le "$1" ]; do
    insmod /lib/dovetrace_probe.ko
    moment_us=$((round * 7919 % 60000))
    if [ $((round % $2)) = 0 ]; then
        start_agent
        if [ $(((agents += 1) % 2)) = 0 ]; then
            wait_for_tracing
            rmmod dovetrace_probe 2> /dev/null && echo "It was unloaded while in use." && exit 1
        fi
        kill_after $moment_us
        rm -f /tmp/endure.dvt*
    elif [ $((round % 2)) = 0 ]; then
        reader &
        kill_after $moment_us
    else
        reader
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
