# Every target sets up what it needs, in .venv.
PYTHON ?= python3
VENV ?= .venv
JOBS ?= auto
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# Without the toolchain, tests use ocloc and spirv-val from PATH, or skip and say why.
WITH_TOOLS := tools=$$(scripts/xe-toolchain) && PATH="$$tools:$$PATH"; PATH="$(abspath $(BIN)):$$PATH"
PYTEST := $(WITH_TOOLS) $(BIN)/pytest

.PHONY: demo test test-all test-driver test-external test-compile sweep-external fuzz lint gpu-report clean

demo: $(VENV)/.package
	$(BIN)/python examples/matmul.py

test: $(VENV)/.test
	$(PYTEST) -q -n $(JOBS) $(ARGS)

# Also the wide matrices, and dpnp, which brings 2 GB of oneMKL.
test-all: $(VENV)/.test $(VENV)/.test-all
	$(PYTEST) -q -n $(JOBS) --wide $(ARGS)

# The tests of a GPU, on Intel's driver with the simulator behind it. DRIVER names the GPU.
test-driver: $(VENV)/.test
	$(WITH_TOOLS) $(BIN)/python tests/driver/xe_driver.py $(or $(DRIVER),bmg) \
		-m pytest -q -n $(JOBS) --device gpu $(ARGS)

# Libraries that are written in Triton. They go in a folder of their own, without their dependencies.
test-external: $(VENV)/.test $(VENV)/external/.installed $(if $(ARGS),,test-compile)
	export PYTHONPATH="$(abspath $(VENV))/external"; $(PYTEST) -q tests/external $(ARGS)

# Compiles all kernels of the library that ARGS names, such as vllm, for pvc.
sweep-external: $(VENV)/.test $(VENV)/external/.installed
	export PYTHONPATH="$(abspath $(VENV))/external"; $(WITH_TOOLS) $(BIN)/python tests/external/sweep.py $(ARGS)

# torch.compile: op_db and real models, without verifying each pass, which would double the time.
# Then its other tests on the newest PyTorch, which brings a real Triton and 6 GB.
test-compile: $(VENV)/.test $(VENV)/newest/.installed
	$(PYTEST) -q -n $(JOBS) --confcutdir=tests/inductor tests/inductor/external $(ARGS)
	$(WITH_TOOLS) $(VENV)/newest/bin/pytest -q --wide tests/inductor $(ARGS)
	$(VENV)/newest/bin/python -m xdsl_xpu -m pytest -q tests/inductor/test_kernels.py

# Hours of generated kernels and damaged input. ARGS go to tests/fuzz/campaign.py: try ARGS=-h.
fuzz: $(VENV)/.test
	$(WITH_TOOLS) $(BIN)/python tests/fuzz/campaign.py $(ARGS)
	$(WITH_TOOLS) $(BIN)/python tests/fuzz/campaign_of_source.py
	$(PYTEST) -q -n $(JOBS) --wide tests/fuzz

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/basedpyright --pythonpath $(BIN)/python

gpu-report: $(VENV)/.test
	$(WITH_TOOLS) $(BIN)/python $(if $(DRIVER),tests/driver/xe_driver.py $(DRIVER)) \
		benchmarks/gpu_report.py $(ARGS)

clean:
	rm -rf $(VENV) build dist *.egg-info .pytest_cache .ruff_cache .hypothesis

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.package: pyproject.toml | $(BIN)/python
	$(INSTALL) -e .
	@touch $@

$(VENV)/external/.installed: tests/external/requirements.txt | $(BIN)/python
	rm -rf $(@D)
	$(INSTALL) --no-deps --no-compile --only-binary :all: --target $(@D) -r $<
	@touch $@

$(VENV)/newest/.installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check -e . pytest torch==2.14.1
	@touch $@

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(INSTALL) -e ".[$*]"
	@touch $@
