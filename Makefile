# Shortcuts that work on a fresh Debian or Ubuntu machine. The build itself is CMake's.
#
#   make run      build, then run and verify a layer norm
#   make test     build and run the tests
#   make lint     check formatting, includes and static analysis
#   make format   rewrite the sources in the project's format

BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=

# What comes from PyPI goes here. Surefuse looks for NVRTC in every environment on PATH.
VENV := $(CURDIR)/.venv
export PATH := $(PATH):$(VENV)/bin

EXAMPLE := examples/programs/layer_norm.fuse --dim M=512 --dim N=1024
CXX_FILES = $(shell find $(wildcard include src tests examples fuzz) -name '*.cpp' -o -name '*.h' | sort)

configure = cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING -DSUREFUSE_BUILD_TESTS=$(1) $(CMAKE_FLAGS)
install_missing = scripts/install_missing.sh $(VENV)
ensure_nvrtc = $(BUILD)/surefuse emit $(EXAMPLE) --target sm_90 --format ptx >/dev/null 2>&1 \
	|| $(install_missing) nvrtc

.PHONY: run test lint format
.NOTPARALLEL:

run:
	@$(install_missing) build
	$(call configure,OFF)
	cmake --build $(BUILD) -j $(JOBS) --target surefuse
	@if nvidia-smi -L >/dev/null 2>&1; then $(ensure_nvrtc); fi
	$(BUILD)/surefuse run $(EXAMPLE) --verify

test:
	@$(install_missing) build test
	$(call configure,ON)
	cmake --build $(BUILD) -j $(JOBS)
	@$(ensure_nvrtc)
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure --no-tests=error

lint:
	@$(install_missing) build test format lint
	@echo clang-format && clang-format --dry-run --Werror $(CXX_FILES)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	python3 scripts/check_includes.py
	$(call configure,ON)
	cmake --build $(BUILD) -j $(JOBS) --target libsurefuse
	python3 scripts/tidy.py $(BUILD) --jobs $(JOBS)

format:
	@$(install_missing) format
	@echo clang-format && clang-format -i $(CXX_FILES)
	$(VENV)/bin/ruff format .
