#!/bin/sh
for year in 2024 2000; do
  sh leap.sh "$year" || { echo "$year is a leap year"; exit 1; }
done
for year in 2023 1900; do
  ! sh leap.sh "$year" || { echo "$year is no leap year"; exit 1; }
done
echo "all tests pass"
