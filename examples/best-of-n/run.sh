#!/bin/sh
# Tries each fix in a fork of one workspace, and keeps the first whose tests pass.
set -eu
cd "$(dirname "$0")"
base=${1:-best}

# Prepare once. A real project would clone and install here.
lullwake open "$base"
lullwake cp project "$base:project"

set --
for fix in fixes/*.sh; do
  set -- "$@" "$base-$(basename "$fix" .sh)"
done
lullwake fork "$base" "$@"

# Each fork gets its work at once, and runs it in order.
for fork; do
  lullwake cp "fixes/${fork#"$base-"}.sh" "$fork:project/leap.sh"
  lullwake exec "$fork" -n --background --id "tests-$$" --cwd project -- sh test.sh >/dev/null
done

winner=
for fork; do
  printf '%s: ' "$fork"
  if lullwake attach "$fork" "tests-$$" && [ -z "$winner" ]; then
    winner=$fork
  else
    lullwake close "$fork" >/dev/null
  fi
done
lullwake close "$base" >/dev/null
echo "kept: ${winner:?no fix passes the tests}"
