# shellcheck shell=sh
# The real-time loop and the agent, as both halves of scripts/bench-disturbance use them.
set -e
mount -t tracefs tracefs /sys/kernel/tracing
instances=/sys/kernel/tracing/instances

if [ -d /proc/xenomai ]; then
    core=Cobalt program=latency quiet=-q
elif [ -d /dev/evl ]; then
    core=EVL program=latmus quiet=-v
else
    core=Linux program=rt-loop
fi
if ! command -v "$program" > /dev/null; then
    echo "This kernel has $core: give Xenomai's $program program too."
    exit 2
fi

# shellcheck disable=SC2034 # Both halves read it.
if [ -f /lib/dovetrace_probe.ko ]; then
    insmod /lib/dovetrace_probe.ko
    probes='off on'
else
    probes=off
fi

# Runs a 2 kHz loop on the last CPU for $1 seconds, and prints its mean and its worst latency in
# nanoseconds.
loop() {
    if [ "$core" = Linux ]; then
        rt-loop -p 500 -l $((2000 * $1)) -s | cut -d' ' -f2,4
    else
        # Both sum up alike, but latmus only when it is not quiet.
        "$program" -c $(($(grep -c ^processor /proc/cpuinfo) - 1)) -p 500 -T "$1" "$quiet" 2> /dev/null |
            awk -F'|' '/^RTS/ { printf "%d %d\n", $3 * 1000, $4 * 1000 }'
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
