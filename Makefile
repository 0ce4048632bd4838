PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

CORE := pyproject.toml CMakeLists.txt $(shell find native -type f -not -path "native/torch/*")

.PHONY: demo test test-slow cpp lint bench dist clean

demo: $(VENV)/.package
	$(BIN)/python examples/demo.py $(if $(value DATA),"$$DATA")

PYTEST := $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal

test: $(VENV)/.test $(VENV)/.package
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/.test $(VENV)/.package
	$(PYTEST) -m slow

# The C++ library and its example, against the libtorch in Python's torch. `make test` tests them once they are built.
cpp: $(VENV)/.test
	cmake -S native/torch -B build/torch --log-level=WARNING \
		-DCMAKE_PREFIX_PATH="$$($(BIN)/python -c 'import torch; print(torch.utils.cmake_prefix_path)')"
	cmake --build build/torch --parallel $$(getconf _NPROCESSORS_ONLN)

lint: $(VENV)/.lint $(VENV)/.package
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	find native examples -name '*.cpp' -o -name '*.h' | xargs $(BIN)/clang-format --dry-run --Werror

bench: $(VENV)/.bench $(VENV)/.package
	$(BIN)/python -m benchmarks $(if $(value DATA),"$$DATA")

# A source archive, and a wheel that is built from it. auditwheel gives the wheel the oldest manylinux tag that it earns.
dist: $(VENV)/.dist
	rm -rf dist build/dist
	$(BIN)/python -m build --outdir build/dist
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --wheel-dir dist build/dist/*.whl
	mv build/dist/*.tar.gz dist/

clean:
	rm -rf $(VENV) build dist demo-output

$(VENV)/.pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
	touch $@

$(VENV)/.package: $(CORE) | $(VENV)/.pip
	$(BIN)/python -m pip install --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.bench $(VENV)/.dist: $(VENV)/.%: pyproject.toml | $(VENV)/.pip
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

export DATA
