#!/usr/bin/env bash
# Starts a fuzzer's corpus from the project's own files.
#
#   seed.sh fat_binary|files|fuse|ptx SUREFUSE CORPUS
set -euo pipefail

surefuse=$2
corpus=$3
mkdir -p "$corpus"

case $1 in
  fat_binary)
    for mode in none speed size; do
      nvcc -fatbin -arch=sm_90a --compress-mode=$mode -Xfatbin -compress-all fuzz/seeds/fat_binary.cu -o "$corpus/$mode"
    done
    nvcc -fatbin -gencode arch=compute_90,code=sm_90 --compress-mode=none fuzz/seeds/fat_binary.cu -o "$corpus/no_ptx"
    nvcc -cubin -arch=sm_90 -lineinfo fuzz/seeds/fat_binary.cu -o "$corpus/cubin"
    ;;
  files)
    stored=tests/formats/1
    cp "$stored/dump/manifest.jsonl" "$stored/native/kernel.json" "$stored/cache.export" "$corpus"
    cp fuzz/seeds/intercepted.jsonl "$corpus"
    printf launch-001-k-arg008-buffer-base0x10+0x8-fmt-1.bin >"$corpus/name"
    for out in "$corpus" "$corpus/out.safetensors"; do
      "$surefuse" run "$stored/program.fuse" --dim N=2 --device cpu --out "$out" >/dev/null
    done
    ;;
  fuse)
    cp benchmarks/workloads/*.fuse "$corpus"
    cp examples/programs/*.fuse "$corpus"
    ;;
  ptx)
    cp fuzz/seeds/*.ptx "$corpus"
    for program in examples/programs/*.fuse; do
      "$surefuse" emit "$program" --target sm_90 --format ptx --out "$corpus" >/dev/null 2>&1
    done
    ;;
esac
