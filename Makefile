PYTHON ?= python3
BIN := .venv/bin
TYPES := $(shell find allocator -name '*.pxd')
KERNELS := $(TYPES) $(TYPES:.pxd=.py)
TORCH := torch==2.13.0 executorch==1.5.1
# A tracer would nearly double the tests' time on Python 3.11. SlipCover removes each probe once it is hit.
COVERAGE := $(BIN)/python -m slipcover --source allocator --immediate --skip-covered

.PHONY: demo test test-torch lint api-page kernels clean
.NOTPARALLEL:

demo: .venv/installed kernels
	$(BIN)/python -m instances.demo

test: lint kernels
	$(COVERAGE) -m pytest -q -n auto --maxprocesses 4

# PyTorch and ExecuTorch are large, so their tests are apart.
test-torch: .venv/installed-torch kernels
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4 tests/pytorch

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

api-page: .venv/installed
	$(BIN)/python -m tests.project.api_page

# A compiled kernel hides edits to its source until it is rebuilt.
kernels: .venv/kernels-built

.venv/kernels-built: $(KERNELS) | .venv/installed
	$(BIN)/python setup.py --quiet build_ext --inplace
	touch $@

.venv/installed-dev: EXTRAS := [dev]
.venv/installed .venv/installed-dev: pyproject.toml setup.py
	$(PYTHON) -m venv .venv
	@echo "Installing, and compiling the kernels. This takes a minute or two."
	$(BIN)/pip install --quiet "setuptools>=77" "Cython>=3.1,<4" --editable ".$(EXTRAS)"
	$(BIN)/python -m compileall -q allocator
	touch $@ .venv/installed .venv/kernels-built

.venv/installed-torch: Makefile .venv/installed-dev
	$(BIN)/pip install --quiet --no-compile $(TORCH)
	touch $@

clean:
	rm -rf .venv build *.egg-info
	find allocator -name '*.so' -delete
