#!/bin/sh
# Runs on a board with one CPU: makes the recordings that host/tests/it/probe.rs judges, and prints
# them as a tar archive. dovetrace_probe.ko and planted.ko are in /lib.
set -eu
mount -t tracefs tracefs /sys/kernel/tracing
insmod /lib/dovetrace_probe.ko
insmod /lib/planted.ko
mkdir /tmp/made
cd /tmp/made
# Making this file takes an emulated kernel long, each time that an agent reads it.
grep ' [tT] ' /proc/kallsyms > /tmp/kallsyms
mount --bind /tmp/kallsyms /proc/kallsyms
# The kernel changes its clock source in the first seconds.
sleep 2

agents=
start() {
    dovetrace-agent --output "$@" >> log 2>&1 &
    agents="$! $agents"
    until grep -qs 1 "/sys/kernel/tracing/instances/dovetrace-$!/tracing_on" && [ -s "$1" ]; do
        kill -0 $!
        usleep 50000
    done
}

stop() {
    for agent in $agents; do
        kill "$agent"
        wait "$agent"
    done
    agents=
}

masked_loop() {
    (usleep 150000 && echo 1500 > /sys/module/planted/parameters/mask_us) &
    rt-loop -p 1000 -l 200 > "$1"
    wait $!
}

start both-tracefs.dvt --probe off
start both-probe.dvt
rt-loop -p 1000 -l 50 -f 100 -e 10 > /dev/null
stop

start stream.dvt --probe on
masked_loop stream.csv
stop

echo 1 > /sys/module/planted/parameters/smi
start watch.dvt --probe on --watch
masked_loop watch.csv
stop

start full-tracefs.dvt --probe off --events sched_waking
start full-probe.dvt --probe on --events sched_waking --buffer-kb 4
usleep 200000
rt-loop -p 200 -l 1000 > /dev/null
usleep 200000
stop

rmmod dovetrace_probe
dmesg > dmesg.txt
tar -cz .
