#!/bin/sh
# Runs on the board, from a folder of its own that holds a NAME.sh for each load and workload.
#   start SECONDS now|traced NAME...   stops by itself after SECONDS, should the host be gone
#   status                             prints NAME BEGAN [ENDED STATUS], in seconds since boot
#   stop                               ends all that was started, prints its output, and leaves
dir=${0%/*}
mark=DOVETRACE_JOB=${dir##*/}

uptime() { read -r now _ </proc/uptime; }
pause() { sleep 0.2 2>/dev/null || sleep 1; }

tracing() {
	for i in /sys/kernel/tracing/instances/dovetrace* /sys/kernel/debug/tracing/instances/dovetrace*; do
		grep -qs . "$i/set_event" && grep -qs 1 "$i/tracing_on" && return
	done
	false
}

supervise() {
	echo ok
	exec >/dev/null 2>&1
	{
		tries=600
		while [ "$2" = traced ] && [ $((tries -= 1)) -gt 0 ] && ! tracing; do pause; done
		uptime
		echo "$$ $now" >"$dir/$3.began"
		sh "$dir/$3.sh" 2>&1
		code=$?
		uptime
		echo "$now $code" >"$dir/$3.ended"
	} | (trap '' TERM && tail -c 8000 >"$dir/$3.log") &
	sleep "$1" && (unset DOVETRACE_JOB && setsid sh "$0" stop)
}

# Gives each job a second in which to fail, however long a busy board takes to begin it.
settle() {
	tries=100
	for name; do
		while [ ! -s "$dir/$name.began" ] && [ $((tries -= 1)) -gt 0 ]; do pause; done
	done
	sleep 1
}

# Without logind, a login stays in its getty's cgroup, and systemd kills all in there at the logout.
leave_getty() {
	grep -qs getty@ /proc/$$/cgroup || return
	for root in /sys/fs/cgroup /sys/fs/cgroup/unified /sys/fs/cgroup/systemd; do
		[ ! -w $root/cgroup.procs ] || echo $$ >$root/cgroup.procs
	done
}

start() {
	limit=$1 when=$2
	shift 2
	leave_getty
	cat /proc/sys/kernel/random/boot_id >"$dir/boot"
	for name; do
		said=$(setsid env "$mark" sh "$0" supervise "$limit" "$when" "$name" </dev/null 2>&1 &)
		[ "$said" = ok ] || { echo "$said" && exit 1; }
	done
	[ "$when" = traced ] || settle "$@"
	status
}

status() {
	[ "$(cat "$dir/boot")" = "$(cat /proc/sys/kernel/random/boot_id)" ] || { echo gone && return; }
	for file in "$dir"/*.began; do
		read -r pid began 2>/dev/null <"$file" || continue
		job=${file%.began}
		ended=$(cat "$job.ended" 2>/dev/null) || [ -d "/proc/$pid" ] || ended="$began 137"
		echo "${job##*/} $began $ended"
	done
}

# Sets name, state and session from the stat file of the process whose folder is $1.
identify() {
	read -r line 2>/dev/null <"$1/stat" || return
	name=${line#*\(}
	name=${name%\)*}
	# shellcheck disable=SC2086 # The fields after the name are to be split.
	set -- ${line##*) }
	state=$1 session=$4
}

# Whether any process lives in a session that has, or had, one with our mark: a daemon leaves the
# session, and a program that retitles itself overwrites the mark. Sets pids to them, and targets
# to those whose name is not $1.
find_ours() {
	# shellcheck disable=SC2013 # These paths hold no spaces.
	for file in $(grep -ls "$mark" /proc/[0-9]*/environ); do
		identify "${file%/*}" && sessions="$sessions $session "
	done
	pids='' targets=''
	for process in /proc/[0-9]*; do
		identify "$process" || continue
		case $state$sessions in [!Z]*" $session "*) ;; *) continue ;; esac
		pids="$pids ${process##*/}"
		[ "$name" = "$1" ] || targets="$targets ${process##*/}"
	done
	[ -n "$pids" ]
}

end_ours() {
	find_ours "$2" || return
	# shellcheck disable=SC2086 # One argument for each pid.
	kill -s "$1" $targets 2>/dev/null
	tries=15
	while [ $((tries -= 1)) -gt 0 ]; do
		find_ours || return
		pause
	done
}

stop() {
	sessions=
	# Our tail writes a job's output only once the job has gone.
	end_ours TERM && end_ours KILL tail && end_ours KILL
	for file in "$dir"/*.log; do
		[ -s "$file" ] && echo "==> ${file##*/} <==" && cat "$file" && echo
	done
	rm -rf "$dir"
	[ -z "$pids" ] || { echo "still running:$pids" && exit 1; }
}

"$@"
