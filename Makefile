PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = -m pip install --quiet --constraint constraints.txt
OUT := runs/ppo-$(shell date +%Y%m%d-%H%M%S)
SEED ?= 0
PYTEST = -m pytest --numprocesses 2 --dist loadgroup
LOCAL_RAY = RAY_USAGE_STATS_ENABLED=0 RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0

.PHONY: train test test-slow lint notebooks bench test-bounds test-oldest ecosystem

train: $(VENV)/.core
	$(BIN)/kalah train ppo --out $(OUT) --seed $(SEED)
	$(BIN)/kalah eval $(OUT)

test: lint
	$(BIN)/python $(PYTEST)

test-slow: $(VENV)/.dev
	$(BIN)/python $(PYTEST) -m slow

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

notebooks: $(VENV)/.notebooks
	$(BIN)/jupyter lab notebooks

bench: $(VENV)/.bench
	$(BIN)/kalah bench

test-bounds: $(VENV)/.dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/python $(PYTEST)

# The floors of pyproject.toml, installed beside the environment and put first on the path.
test-oldest: $(VENV)/.dev
	$(BIN)/python $(INSTALL) --no-deps --upgrade --target $(VENV)/oldest \
		$$(sed -nE 's/ *"(gymnasium|pettingzoo)>=(.*)",/\1==\2/p' pyproject.toml)
	PYTHONPATH=$(abspath $(VENV))/oldest $(BIN)/python $(PYTEST)

# These libraries pin conflicting versions, so each gets an environment of its own.
# Ray stays on loopback, and the empty config in its home stops it probing for a cloud.
ecosystem: example-torchrl example-tianshou example-rllib

example-%:
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python $(INSTALL) --editable . --requirement examples/$*-requirements.txt
	echo '{}' > .venv-$*/ray_bootstrap_config.yaml
	HOME=$(abspath .venv-$*) $(LOCAL_RAY) .venv-$*/bin/python examples/with_$*.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python $(INSTALL) --editable .
	touch $@

$(VENV)/.dev $(VENV)/.notebooks $(VENV)/.bench: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python $(INSTALL) --editable '.[$*]'
	touch $@
