#!/bin/sh
# Succeeds if the year has a 29 February.
[ $(($1 % 400)) -eq 0 ] || { [ $(($1 % 4)) -eq 0 ] && [ $(($1 % 100)) -ne 0 ]; }
