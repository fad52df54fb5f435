#!/usr/bin/env bash
# Times `diff-dumps` against `cmp` on two dumps of 4 GB that differ in their last byte. It needs 8 GB under
# TMPDIR, and GNU time.
#
#   diff_dumps.sh SUREFUSE
set -euo pipefail

surefuse=$(realpath "$1")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

mkdir a b
head -c 256M /dev/urandom >noise
for launch in $(seq -w 0 015); do
  name=launch-$launch-kernel-arg000-buffer-67108864-fmt8.bin
  cat noise >"a/$name"
  cat noise >"b/$name"
done
printf a >>"a/$name"
printf b >>"b/$name"
sync a/* b/*

timed() { command time -q -f "$1: %e s, %U s user, %S s system, %M KB" "${@:2}" >/dev/null || (($? == 1)); }
for _ in 1 2 3; do
  timed "cmp       " bash -c 'for file in a/*; do cmp "$file" "b/${file#a/}"; done'
  timed "diff-dumps" "$surefuse" diff-dumps a b
done
