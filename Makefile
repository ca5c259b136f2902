PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint kernels clean

demo: .venv/installed kernels
	$(BIN)/solve instances/keyword_spotting.json

test: lint kernels
	$(BIN)/pytest -q -n 2

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# A compiled kernel hides edits to its source until it is rebuilt.
kernels: .venv/kernels-built

.venv/kernels-built: .venv/installed $(wildcard allocator/kernels/*.py allocator/kernels/*.pxd)
	$(BIN)/python setup.py --quiet build_ext --inplace --parallel 2
	touch $@

.venv/installed: pyproject.toml setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "setuptools>=77" "Cython>=3.1,<4" --editable .
	touch $@ .venv/kernels-built

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

clean:
	rm -rf .venv build *.egg-info allocator/kernels/*.so
