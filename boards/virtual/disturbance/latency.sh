#!/bin/sh
# Runs on the board: the loop's mean latency with no tracer, with the agent and with trace-cmd.
# shellcheck source=boards/virtual/disturbance/loop.sh
. /etc/loop.sh

none=$(loop)

start_agent
stream=$(loop)
stop_agent

start_agent --watch
watch=$(loop)
stop_agent

if [ -d /proc/xenomai ]; then
    set -- -e 'cobalt*' -e sched -e signal -e irq
else
    set -- -e sched -e irq -e timer
fi
# `start` runs no reader, which leaves trace-cmd only the cost of its events.
trace-cmd start "$@" > /dev/null
peer=$(loop)

printf '%s\n' "$none no tracing" "$stream dovetrace" "$watch dovetrace --watch" "$peer trace-cmd $*" |
    awk -v none="$none" -v peer="$peer" '
        BEGIN { printf "%10s %10s %13s\n", "mean us", "added us", "of trace-cmd" }
        { mean = $1; $1 = ""; printf "%10.2f %10.2f %13.2f %s\n", mean / 1000, (mean - none) / 1000, (mean - none) / (peer - none), $0 }'
