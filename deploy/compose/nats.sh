#!/bin/sh
# Runs the NATS server that its arguments name, and fails once $NATS_HEALTH has for 15 s, so that
# Docker restarts it. After its disk has been full NATS writes nothing, and a health check restarts nothing.
set -u

"$@" &
server=$!
trap 'kill "$server"; wait "$server"; exit $?' TERM INT

# At first it has an hour, in which to read a large store.
tries=1200
while [ "$tries" -gt 0 ] && kill -0 "$server"; do
	tries=$((tries - 1))
	wget -q -Y off -O /dev/null "$NATS_HEALTH" && tries=5
	# A signal interrupts only a wait.
	sleep 3 &
	wait $!
done
kill -KILL "$server"
exit 1
