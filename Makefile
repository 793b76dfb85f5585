PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = -m pip install --quiet --constraint constraints.txt
OUT := runs/ppo-$(shell date +%Y%m%d-%H%M%S)
SEED ?= 0
PYTEST = -m pytest --numprocesses 2 --dist loadgroup
LOCAL_RAY = RAY_USAGE_STATS_ENABLED=0 RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0

OLDEST = $(VENV)-oldest
PACKAGES = kalah_env kalah_agents kalah_train

.PHONY: train test test-slow test-browser lint notebooks docs baselines bench \
	test-bounds test-oldest ecosystem

train: $(VENV)/.core
	$(BIN)/kalah train ppo --out $(OUT) --seed $(SEED)
	$(BIN)/kalah eval $(OUT)

test: lint
	$(BIN)/python $(PYTEST)

test-slow: $(VENV)/.dev
	$(BIN)/python $(PYTEST) -m slow

test-browser: $(VENV)/.dev
	$(BIN)/python -m pytest -m '' tests/test_browser.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

notebooks: $(VENV)/.notebooks
	$(BIN)/jupyter lab notebooks

docs: $(VENV)/.docs
	$(BIN)/pdoc $(PACKAGES) --docformat google --no-show-source --output-directory site
	@echo "Open site/index.html"

baselines: $(VENV)/.core
	$(BIN)/python scripts/baselines.py runs/baselines

bench: $(VENV)/.bench
	$(BIN)/kalah bench

test-bounds: $(VENV)/.dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/python $(PYTEST)

# Every floor in pyproject.toml, in an environment of its own. TESTS=... picks some tests.
test-oldest: $(OLDEST)/.dev
	$(OLDEST)/bin/python $(PYTEST) $(TESTS)

# Torch stays at the version in constraints.txt, as its floor is a download of several GB.
$(OLDEST)/.dev: pyproject.toml constraints.txt
	$(PYTHON) -m venv --clear $(OLDEST)
	grep -oE '"[^"]+>=[0-9.]+"' pyproject.toml | grep -v '"torch>' \
		| sed -E 's/"|\[.*\]//g; s/>=/==/' > $(OLDEST)/floors.txt
	$(OLDEST)/bin/python $(INSTALL) --no-compile --constraint $(OLDEST)/floors.txt --editable '.[dev]'
	touch $@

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

$(addprefix $(VENV)/.,dev notebooks docs bench): $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python $(INSTALL) --editable '.[$*]'
	touch $@
