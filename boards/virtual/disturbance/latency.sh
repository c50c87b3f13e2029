#!/bin/sh
# Runs on the board: the loop with no tracer, with the agent and with trace-cmd.
# shellcheck source=boards/virtual/disturbance/loop.sh
. /etc/loop.sh

# Notes the mean and the worst latency and a cycle's time, under a title.
measure() {
    latencies=$(loop 3)
    loop 2 > /dev/null &
    usleep 1200000
    echo "$latencies $(cycle-time) $*" >> /tmp/figures
    wait $!
}

measure no tracing
for probe in $probes; do
    for mode in '' --watch; do
        start_agent --probe "$probe" $mode
        measure dovetrace --probe "$probe" $mode
        stop_agent
    done
done

case $core in
    Cobalt) set -- -e 'cobalt*' -e sched -e signal -e irq ;;
    EVL) set -- -e evl -e sched -e signal -e irq ;;
    Linux) set -- -e sched -e irq -e timer ;;
esac
# `start` runs no reader, which leaves trace-cmd only the cost of its events.
trace-cmd start "$@" > /dev/null
measure trace-cmd "$@"

awk '
    function ratio(of, row) { return (of[row] - of[1]) / (of[NR] - of[1]) }
    { mean[NR] = $1 / 1000; worst[NR] = $2 / 1000; cycle[NR] = $3 / 1000; $1 = $2 = $3 = ""; title[NR] = substr($0, 3) }
    END {
        printf "%10s %10s %13s\n", "mean us", "added us", "of trace-cmd"
        for (row = 1; row <= NR; row++)
            printf "%10.2f %10.2f %13.3f %s\n", mean[row], mean[row] - mean[1], ratio(mean, row), title[row]
        print "\nThe worst wake-up, and the CPU time of a whole cycle"
        printf "%10s %10s %10s %10s %13s\n", "worst us", "added us", "cycle us", "added us", "of trace-cmd"
        for (row = 1; row <= NR; row++)
            printf "%10.2f %10.2f %10.2f %10.2f %13.3f %s\n", worst[row], worst[row] - worst[1],
                cycle[row], cycle[row] - cycle[1], ratio(cycle, row), title[row]
    }' /tmp/figures
