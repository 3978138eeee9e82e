#!/bin/sh
# Gives this checkout credentials of its own for docker-compose.yaml. It keeps those that exist.
set -eu
cd "$(dirname "$0")/../.."

random() { od -An -N32 -tx1 /dev/urandom | tr -d ' \n'; }

# Each starts with a letter, since NATS would read a leading digit as a number.
(umask 077 && touch .env)
for name in NATS_PASSWORD POSTGRES_PASSWORD; do
	grep -q "^$name=" .env || printf '\n%s=lw_%s\n' "$name" "$(random)" >>.env
done
grep -q '^GARAGE_SECRET=' .env || printf '\nGARAGE_SECRET=%s\n' "$(random)" >>.env

# The containers' user is not you, so it has to be able to read these two.
umask 022
settings=deploy/compose/lullwake
[ -s $settings/session-keys ] || random >$settings/session-keys
if [ ! -e $settings/profiles.yaml ]; then
	grep -q '^GATEWAY_TOKEN=' .env || printf '\nGATEWAY_TOKEN=lwk_%s\n' "$(random)" >>.env
	hash=$(sed -n 's/^GATEWAY_TOKEN=//p' .env | tr -d '\n' | openssl dgst -sha256 -r | cut -c1-64)
	sed "s/HASH/${hash:?openssl is needed}/" deploy/compose/profiles.yaml >$settings/profiles.yaml
fi
