#!/bin/sh
# Makes the namespace and the search attributes that the services wait for. It is safe to run again.
set -eu

prepare() {
	temporal operator namespace describe >/dev/null 2>&1 || temporal operator namespace create --retention 72h || return
	temporal operator search-attribute create \
		--name LullwakeTenant --type Keyword \
		--name LullwakeState --type Keyword
}

# A server that has just started, or has just made a namespace, refuses for a few seconds.
for _ in $(seq 60); do
	prepare && exit
	sleep 1
done
exit 1
