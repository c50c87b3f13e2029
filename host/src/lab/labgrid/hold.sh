#!/bin/sh
# Holds the place $LG_PLACE until standard input ends, which it does however dovetrace ends.
# If the last line of input was "powered", the board is then switched off.
# Exits with 1 if the place was not released, and with 2 if the board was not switched off.
trap '' HUP INT QUIT PIPE TERM

# A power switch that never answers must not keep the place from being released.
client() { timeout -s KILL 120 labgrid-client "$@" </dev/null; }

said=$(client acquire 2>&1) || { echo "$said" >&2 && exit 0; }
echo acquired

state='' status=0
while read -r line; do state=$line; done
[ "$state" != powered ] || client power off >&2 || status=2

# The coordinator may be restarting. After any other failure the place is not ours to release.
for pause in 2 5 10 15 30 0; do
	said=$(client release 2>&1) && exit $status
	echo "$said" >&2
	case $said in '' | *"Server error"*) sleep $pause ;; *) break ;; esac
done
exit 1
