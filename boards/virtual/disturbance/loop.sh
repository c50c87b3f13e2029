# shellcheck shell=sh
# The real-time loop and the agent, as both halves of scripts/bench-disturbance use them.
set -e
mount -t tracefs tracefs /sys/kernel/tracing
instances=/sys/kernel/tracing/instances

if [ -d /proc/xenomai ] && [ ! -x /usr/bin/latency ]; then
    echo "This is a Cobalt kernel: give Xenomai's latency program too."
    exit 2
fi

# Runs a 2 kHz loop on the last CPU for some seconds, and prints its mean latency in nanoseconds.
loop() {
    if [ -d /proc/xenomai ]; then
        latency -c $(($(grep -c ^processor /proc/cpuinfo) - 1)) -p 500 -T 3 -q |
            awk -F'|' '/^RTS/ { printf "%d\n", $3 * 1000 }'
    else
        rt-loop -p 500 -l 6000 -s | cut -d' ' -f2
    fi
}

start_agent() {
    dovetrace-agent --output /tmp/capture.dvt "$@" > /dev/null &
    agent=$!
    # Tracing is turned on last, when every event of both instances is enabled.
    until grep -qs . "$instances/dovetrace-$agent/set_event" &&
        grep -qs 1 "$instances/dovetrace-$agent/tracing_on"; do
        kill -0 "$agent"
        sleep 0.2
    done
    sleep 1
}

stop_agent() {
    kill "$agent"
    wait "$agent"
    rm /tmp/capture.dvt
}
