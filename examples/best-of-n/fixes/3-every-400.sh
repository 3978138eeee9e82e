#!/bin/sh
# Succeeds if the year has a 29 February.
[ $(($1 % 400)) -eq 0 ]
