# Every target creates .venv and builds the extension in release mode. Needs Python 3.14+ and Rust.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export VIRTUAL_ENV := $(CURDIR)/.venv
export PYO3_PYTHON := $(BIN)/python
export PATH := $(BIN):$(PATH)
# Without its bytecode, PyTorch takes half a minute in each process that imports it.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: build demo test lint wheel check-wheel compare lock

.venv/.locked: requirements.lock
	@test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@echo "Installing the requirements in .venv."
	@$(BIN)/python -m pip install --quiet --no-compile -r requirements.lock
	@touch $@

# Gigabytes, so only the tests install it.
.venv/.deep: requirements-deep.lock | .venv/.locked
	$(BIN)/python -m pip install --quiet --no-compile -r requirements-deep.lock
	touch $@

build: .venv/.locked
	@echo "Building hsm_rs; the first time takes a few minutes."
	@$(BIN)/maturin develop --release --locked > .venv/build.log 2>&1 || { cat .venv/build.log; exit 1; }

demo: build
	@$(BIN)/hsm demo

test: build .venv/.deep
	cargo test --locked --quiet
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/.locked
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	cargo fmt --check
	cargo clippy --locked --all-targets --all-features -- -D warnings

# Zig links against an old glibc, so the wheel runs on any Linux since 2014.
WHEEL_OPTIONS ?= --sdist $(if $(filter Linux,$(shell uname)),--zig --compatibility manylinux2014)
wheel: .venv/.locked
	rm -rf dist
	$(BIN)/maturin build --release --locked --out dist $(WHEEL_OPTIONS)

check-wheel: wheel
	PYTHON=$(BIN)/python bash .ci/check-install dist/*.whl

# Needs VLFeat (Debian: libvlfeat-dev), and DATA=the Scene-15 folder.
compare: build
	$(BIN)/python -m pip install --quiet -r benches/peers/requirements.txt
	$(BIN)/python benches/peers/compare.py "$(DATA)" --write docs/performance.md

COMPILE := uv pip compile --quiet --universal --python-version 3.14 --upgrade --no-header --no-annotate
lock:
	$(COMPILE) --extra dask --group dev pyproject.toml -o requirements.lock
	$(COMPILE) --extra deep --constraint requirements.lock pyproject.toml -o requirements-deep.lock
