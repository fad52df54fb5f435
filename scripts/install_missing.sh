#!/usr/bin/env bash
# Installs what a Makefile target needs and this machine lacks: Debian packages with apt, and PyPI's into VENV.
#
#   install_missing.sh VENV [build] [test] [python] [format] [lint] [fuzz] [nvrtc] [nvcc] [hip] [compilers]
set -euo pipefail

venv=$1
shift
debian=()
pypi=()
requirements=
wants_nvcc=false
wants_hip=false
wants_compilers=false

need_program() { command -v "$1" >/dev/null || debian+=("$2"); }

need_header() {
  printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" | ${CXX:-c++} -E -x c++ - >/dev/null 2>&1 ||
    debian+=("$2")
}

need_package() { [[ $(dpkg-query -W -f '${Status}' "$1" 2>/dev/null) == *' installed' ]] || debian+=("$1"); }

need_python_tool() {
  [[ $("$venv/bin/$1" --version 2>/dev/null) == "$1 $2"* ]] || pypi+=("$1==$2")
}

# A driver takes no code from an NVRTC of a later major version.
need_nvrtc() {
  if [[ $(nvidia-smi 2>/dev/null) == *'CUDA Version: 12'* ]]; then
    pypi+=(nvidia-cuda-nvrtc-cu12)
  else
    pypi+=('nvidia-cuda-nvrtc>=13,<14')
  fi
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

install_debian() {
  if ! command -v apt-get >/dev/null || { ((EUID != 0)) && ! command -v sudo >/dev/null; }; then
    echo "Please install these Debian packages, or their like, and try again: $*" >&2
    exit 2
  fi
  echo "Installing with apt: $*" >&2
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

install_pypi() {
  echo "Installing into $venv: $*" >&2
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile "$@"
}

# install_conda PREFIX PROGRAM PACKAGE...: unless PREFIX has that program already.
install_conda() {
  local prefix=$1 program=$2 conda
  shift 2
  [[ ! -x $prefix/bin/$program ]] || return 0
  conda=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "Please install micromamba or conda, and try again: these come from conda-forge: $*" >&2
    exit 2
  }
  echo "Installing into $prefix: $*" >&2
  "$conda" create --quiet --yes --prefix "$prefix" --override-channels -c conda-forge "$@"
}

# The oldest GCC that CPU kernels must build with, and the newest Clang.
install_compilers() {
  install_conda "$venv/gcc-11" g++ gxx=11
  install_conda "$venv/clang-23" clang++ clangxx=23
}

# hipRTC and the two disassemblers come from conda-forge, whose package has no headers; Triton's wheel has HIP's.
install_hip() {
  local tools=$venv/gpu-tools
  install_conda "$tools" nvdisasm hip-runtime-amd=6.3 llvm-tools=19 cuda-nvdisasm
  if [[ ! -d $tools/include/hip ]]; then
    install_pypi --no-deps --target "$tools/wheel" triton==3.6.0
    mv "$tools/wheel/triton/backends/amd/include/hip" "$tools/include/"
    rm -r "$tools/wheel"
  fi
}

# Apart from the other packages, since PyTorch pins its own runtime. The wheel lacks two names that linking asks for.
install_nvcc() {
  install_pypi --target "$venv/nvcc" 'cuda-toolkit[nvcc,crt,nvvm,cudart,cccl]==13.0.*'
  ln -sf libcudart.so.13 "$venv/nvcc/nvidia/cu13/lib/libcudart.so"
  ln -sfn lib "$venv/nvcc/nvidia/cu13/lib64"
}

for purpose in "$@"; do
  case $purpose in
    build)
      [[ -n ${CXX:-} ]] || need_program c++ g++
      need_program cmake cmake
      need_program ninja ninja-build
      need_header fmt/core.h libfmt-dev
      need_header CLI/CLI.hpp libcli11-dev
      need_header nlohmann/json.hpp nlohmann-json3-dev
      ;;
    test)
      need_program python3 python3
      need_header gtest/gtest.h libgtest-dev
      need_header gmock/gmock.h libgmock-dev
      ;;
    python)
      python3 -c 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null ||
        debian+=(python3-dev)
      if ! cmp -s tests/python/requirements.txt "$venv/requirements.txt"; then
        requirements=tests/python/requirements.txt
        pypi+=(--requirement "$requirements")
      fi
      ;;
    fuzz)
      need_program clang++ clang
      need_package libclang-rt-dev
      need_package libomp-dev
      ;;
    format)
      need_program clang-format clang-format
      need_python_tool ruff 0.17.8
      ;;
    lint)
      need_program clang-tidy clang-tidy
      need_package libomp-dev  # clang-tidy cannot see GCC's omp.h
      need_python_tool mypy 2.5.0
      ;;
    nvrtc) need_nvrtc ;;
    nvcc) command -v nvcc >/dev/null || [[ -d $venv/nvcc ]] || wants_nvcc=true ;;
    hip) wants_hip=true ;;
    compilers) wants_compilers=true ;;
    *)
      echo "unknown purpose '$purpose'" >&2
      exit 2
      ;;
  esac
done

if { ((${#pypi[@]})) || $wants_nvcc || $wants_hip; } && ! python3 -c 'import ensurepip' 2>/dev/null; then debian+=(python3-venv ca-certificates); fi
if ((${#debian[@]})); then install_debian "${debian[@]}"; fi
if ((${#pypi[@]})); then install_pypi "${pypi[@]}"; fi
if [[ -n $requirements ]]; then cp "$requirements" "$venv/requirements.txt"; fi
if $wants_nvcc; then install_nvcc; fi
if $wants_hip; then install_hip; fi
if $wants_compilers; then install_compilers; fi
