#!/bin/sh
got=$(sh total.sh 1 2 3)
[ "$got" = 6 ] || { echo "want 6, got $got" >&2; exit 1; }
echo passed
