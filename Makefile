# Each target sets up what it needs in its own virtual environment.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -q -n auto --maxprocesses 8 --dist worksteal
# More packages to install, such as EXTRA='jax[cuda13]' to test and benchmark on a GPU.
EXTRA ?=
# The markers of the tests that `make test-all` adds.
SLOW ?= thorough
# Tests share a GPU between workers, so none may claim all its memory.
export XLA_PYTHON_CLIENT_PREALLOCATE := false

.PHONY: demo test test-all lint docs gpu-compile bench coverage accelerator clean

demo: $(VENV)/with-examples
	$(BIN)/python examples/quickstart.py

test: $(VENV)/with-test
	$(PYTEST) --optimiser off
	$(PYTEST) --optimiser on

test-all: test $(VENV)/with-torch
	$(PYTEST) --optimiser off -m '$(SLOW)'
	$(PYTEST) --optimiser on -m '$(SLOW)'

lint: $(VENV)/with-test $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/with-docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

# Add RECORD=--record to make what is found the new budgets.
gpu-compile: $(VENV)/cuda
	JAX_PLATFORMS=cpu PYTHONPATH=$(VENV)/cuda $(BIN)/python -m tests.gpu.check $(RECORD)

bench: $(VENV)/with-bench
	$(BIN)/pytest -q benchmarks --benchmark-quiet --benchmark-json $(VENV)/benchmarks.json
	$(BIN)/python -m benchmarks.report $(VENV)/benchmarks.json

coverage: $(VENV)/with-bench
	rm -rf $(VENV)/coverage
	$(BIN)/python -m benchmarks.coverage $(VENV)/coverage

# Offline, run the module with any Python that has JAX and scikit-learn. FLAGS=--help lists options.
accelerator: $(VENV)/with-test
	$(BIN)/python -m benchmarks.accelerator $(FLAGS)

clean:
	rm -rf $(VENV) build dist site examples/output

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# JAX's CUDA plugin without CUDA's libraries, kept where the other targets do not find it.
$(VENV)/cuda: $(VENV)/with-test
	rm -rf $@
	jaxlib=$$($(BIN)/python -c 'import jaxlib; print(jaxlib.__version__)'); \
	$(BIN)/pip install --quiet --no-deps --target $@ jax-cuda12-pjrt==$$jaxlib \
		jax-cuda12-plugin==$$jaxlib nvidia-cuda-nvcc-cu12 nvidia-cuda-runtime-cu12

$(VENV)/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable '.[$*]' $(if $(EXTRA),'$(EXTRA)')
	touch $@
