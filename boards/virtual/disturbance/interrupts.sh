#!/bin/sh
# Runs on the board: what CPU 1 receives in each phase of a recording, its own timer aside.
# shellcheck source=boards/virtual/disturbance/loop.sh
. /etc/loop.sh

count() {
    phase=$1
    shift
    cat /proc/interrupts > /tmp/before
    "$@" > /dev/null
    awk -v phase="$phase" '
        FNR == NR { before[$1] = $3; next }
        $3 ~ /^[0-9]+$/ && $3 > before[$1] && $1 != "LOC:" && !/proxy tick|LAPIC timer/ {
            name = ""
            for (i = 4; i <= NF; i++) name = name " " $i
            seen = seen sprintf("  %d%s;", $3 - before[$1], name)
        }
        END { printf "%-30s%s\n", phase, seen ? seen : "  none" }' /tmp/before /proc/interrupts
}

# What tracefs forces on any tracer: the same instance and events, set up by the shell.
start_bare() {
    mkdir "$instances/bare"
    echo mono > "$instances/bare/trace_clock"
    echo 2048 > "$instances/bare/buffer_size_kb"
    cat /tmp/events > "$instances/bare/set_event"
}

# The loop runs throughout, so that its own start and exit are not counted.
if [ "$core" = Linux ]; then rt-loop -l 0 & else "$program" -c 1 -p 2000 -q -T 900 > /dev/null 2>&1 & fi
loop=$!
sleep 3
count "10 s without the agent" sleep 10
count "the agent starts" start_agent --rt-cpus 1 --probe off
cat "$instances/dovetrace-$agent/set_event" > /tmp/events
count "10 s of recording" sleep 10
count "the agent stops" stop_agent
start_agent --rt-cpus 1 --probe off --watch
count "10 s of watching" sleep 10
stop_agent
if [ "$probes" != off ]; then
    count "it starts with the probe" start_agent --rt-cpus 1 --probe on
    count "10 s with the probe" sleep 10
    count "it stops with the probe" stop_agent
fi
kill -0 "$loop"
count "a shell enables those events" start_bare
count "a shell removes them" rmdir "$instances/bare"
