# Shortcuts that work on a fresh Debian or Ubuntu machine. The build itself is CMake's.
#
#   make run                  build, then run and verify a layer norm
#   make test                 build and run the C++ tests
#   make test-python          the same for the Python package; it installs PyTorch, which takes 5 GB
#   make lint                 check formatting, includes, types and static analysis
#   make format               rewrite the sources in the project's format
#   make update-generated     keep the code that is generated now in tests/generated
#   make compare A=REV B=REV  compare the kernels of all tests and benchmarks between two revisions
#   make asan, make tsan      the C++ tests under ASan and UBSan, or under TSan
#   make fuzz FUZZER=files    fuzz the readers of `fat_binary`, `files`, `fuse` or `ptx` for FUZZ_SECONDS

BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
A ?= HEAD~1
B ?= HEAD
FUZZER ?= files
FUZZ_SECONDS ?= 1200
FUZZ_BYTES ?= $(if $(filter fat_binary,$(FUZZER)),8192,4096)

# What comes from PyPI goes here. Surefuse looks for NVRTC and hipRTC in every environment on PATH.
VENV ?= $(CURDIR)/.venv
export PATH := $(PATH):$(VENV)/bin:$(VENV)/gpu-tools/bin:$(VENV)/nvcc/nvidia/cu13/bin

EXAMPLE := examples/programs/layer_norm.fuse --dim M=512 --dim N=1024
CXX_FILES = $(shell find benchmarks examples fuzz include python src tests -name '*.cpp' -o -name '*.h' -o -name '*.cu' | sort)

configure = cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING -DSUREFUSE_BUILD_TESTS=$(1) \
	-DSUREFUSE_BUILD_PYTHON=$(2) -DPython_EXECUTABLE=$(VENV)/bin/python --no-warn-unused-cli $(CMAKE_FLAGS)
build = cmake --build $(BUILD) -j $(JOBS)
install_missing = scripts/install_missing.sh $(VENV)
ensure_nvrtc = $(BUILD)/surefuse emit $(EXAMPLE) --target sm_90 --format ptx >/dev/null 2>&1 \
	|| $(install_missing) nvrtc

.PHONY: command run test test-python lint format update-generated compare asan tsan fuzz
.NOTPARALLEL:

run: command
	@if nvidia-smi -L >/dev/null 2>&1; then $(ensure_nvrtc); fi
	$(BUILD)/surefuse run $(EXAMPLE) --verify

command:
	@$(install_missing) build
	$(call configure,OFF,OFF)
	$(build) --target surefuse

test:
	@$(install_missing) build test nvcc
	$(call configure,ON,OFF)
	$(build)
	@$(ensure_nvrtc)
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure --no-tests=error

# Many tests start a process, and without bytecode each would compile PyTorch's modules again.
test-python:
	@$(install_missing) build test python
	$(call configure,ON,ON)
	$(build) --target surefuse surefuse_python llama
	PYTHONPATH=$(abspath $(BUILD))/python SUREFUSE_CACHE_DIR=$(abspath $(BUILD))/kernel_cache \
		PYTHONDONTWRITEBYTECODE= $(VENV)/bin/python -m pytest -q

lint: override BUILD := $(BUILD)/lint
lint:
	@$(install_missing) build test python format lint
	@echo clang-format && clang-format --dry-run --Werror $(CXX_FILES)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	python3 scripts/check_includes.py
	$(call configure,ON,ON) -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON
	python3 scripts/tidy.py $(BUILD) --jobs $(JOBS)

format:
	@$(install_missing) format
	@echo clang-format && clang-format -i $(CXX_FILES)
	$(VENV)/bin/ruff format .

update-generated: command
	python3 scripts/generated_code.py $(BUILD)/surefuse --update

compare:
	@$(install_missing) build test
	CMAKE_FLAGS='$(CMAKE_FLAGS)' python3 scripts/compare_revisions.py $(A) $(B) --jobs $(JOBS) \
		--work $(BUILD)/revisions --html $(BUILD)/revisions/changes.html

# A request for too much memory must fail as it does without a sanitizer, and CUDA maps memory where ASan's
# guard would be. The leak check of GCC 12 can crash on the thread-local storage of a loaded library.
asan:
	ASAN_OPTIONS=allocator_may_return_null=1:protect_shadow_gap=0:intercept_tls_get_addr=0 \
		$(MAKE) test BUILD=build-asan CMAKE_FLAGS='-DSUREFUSE_SANITIZE=address,undefined $(CMAKE_FLAGS)'

# TSan cannot see how OpenMP's threads wait for each other, so kernels run on one. `nproc` obeys that limit too.
tsan:
	TSAN_OPTIONS=allocator_may_return_null=1:suppressions=$(CURDIR)/tests/tsan.supp OMP_THREAD_LIMIT=1 \
		$(MAKE) test JOBS=$(JOBS) BUILD=build-tsan CMAKE_FLAGS='-DSUREFUSE_SANITIZE=thread $(CMAKE_FLAGS)'

fuzz: BUILD = build-fuzz
fuzz:
	@$(install_missing) build fuzz $(if $(filter fat_binary,$(FUZZER)),nvcc)
	$(call configure,OFF,OFF) -DCMAKE_CXX_COMPILER=clang++ -DSUREFUSE_BUILD_FUZZERS=ON
	$(build) --target surefuse $(FUZZER)_fuzzer
	fuzz/seed.sh $(FUZZER) $(BUILD)/surefuse $(BUILD)/corpus-$(FUZZER)
	$(BUILD)/fuzz/$(FUZZER)_fuzzer $(BUILD)/corpus-$(FUZZER) -artifact_prefix=$(BUILD)/ -max_len=$(FUZZ_BYTES) -timeout=20 \
		-max_total_time=$(FUZZ_SECONDS)
