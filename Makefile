PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

CORE := pyproject.toml CMakeLists.txt $(shell find native -type f -not -path "native/torch/*")

.PHONY: demo test cpp lint bench clean

demo: $(VENV)/.package
	$(BIN)/python examples/demo.py $(if $(value DATA),"$$DATA")

test: $(VENV)/.test $(VENV)/.package
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal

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

clean:
	rm -rf $(VENV) build demo-output

$(VENV)/.pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
	touch $@

$(VENV)/.package: $(CORE) | $(VENV)/.pip
	$(BIN)/python -m pip install --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(VENV)/.pip
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

export DATA
