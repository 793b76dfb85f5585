PYTHON ?= python3
VENV ?= .venv
SCRIPTS = $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN = $(VENV)/$(SCRIPTS)
PIP = -m pip install --quiet
INSTALL = $(PIP) --constraint constraints.txt
OUT := runs/ppo-$(shell date +%Y%m%d-%H%M%S)
SEED ?= 0
PYTEST = -m pytest --numprocesses 2 --dist loadgroup
# mkdocstrings looks for ruff on the PATH, to wrap long signatures.
MKDOCS = NO_MKDOCS_2_WARNING=1 PATH="$$(cd $(BIN) && pwd):$$PATH" $(BIN)/mkdocs
LOCAL_RAY = RAY_USAGE_STATS_ENABLED=0 RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0

OLDEST = $(VENV)-oldest
EXTRAS = $(addprefix $(VENV)/.,notebooks docs bench)

.PHONY: train test test-slow test-gpu test-browser lint format notebooks docs serve-docs \
	baselines speed test-bounds test-oldest ecosystem

train: $(VENV)/.core
	$(BIN)/kalah train ppo --out $(OUT) --seed $(SEED)
	$(BIN)/kalah eval $(OUT)

test: lint
	$(BIN)/python $(PYTEST)

test-slow: $(VENV)/.dev
	$(BIN)/python $(PYTEST) -m slow

# For a machine with a CUDA card. Without one, it fails.
test-gpu: $(VENV)/.dev
	$(BIN)/python -m pytest -m gpu tests/train/test_gpu.py
	$(BIN)/python scripts/gpu_speed.py

test-browser: $(VENV)/.dev
	$(BIN)/python -m pytest -m '' tests/test_browser.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers 2
	$(BIN)/lint-imports

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# JupyterLab serves the whole clone, so that links to the manual and the examples open.
notebooks: $(VENV)/.notebooks
	$(BIN)/jupyter lab --notebook-dir=. --FileContentsManager.preferred_dir=notebooks

docs: $(VENV)/.docs
	$(MKDOCS) build
	@echo "The site is in site/. To read and search it in a browser: make serve-docs"

serve-docs: $(VENV)/.docs
	$(MKDOCS) serve --open

baselines: $(VENV)/.core
	$(BIN)/python scripts/tune.py runs/tuning
	$(BIN)/python scripts/baselines.py runs/baselines
	$(BIN)/python scripts/leaderboard.py

speed: $(VENV)/.bench
	$(BIN)/kalah speed

test-bounds: $(VENV)/.dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/python $(PYTEST)

# Every floor in pyproject.toml, in an environment of its own. TESTS=... picks some tests.
test-oldest: $(OLDEST)/.dev
	$(OLDEST)/$(SCRIPTS)/python $(PYTEST) $(TESTS)

# Torch stays at the version in constraints.txt, as its floor is a download of several GB.
$(OLDEST)/.dev: pyproject.toml constraints.txt
	$(PYTHON) -m venv --clear $(OLDEST)
	grep -oE '"[^"]+>=[0-9.]+"' pyproject.toml | grep -v '"torch>' \
		| sed -E 's/"|\[.*\]//g; s/>=/==/' > $(OLDEST)/floors.txt
	grep '^torch==' constraints.txt >> $(OLDEST)/floors.txt
	$(OLDEST)/$(SCRIPTS)/python $(PIP) --no-compile --constraint $(OLDEST)/floors.txt --editable '.[dev]'
	touch $@

# These libraries pin conflicting versions, so each gets an environment of its own.
# Ray stays on loopback, and the empty config in its home stops it probing for a cloud.
ecosystem: example-torchrl example-tianshou example-rllib

example-%:
	$(PYTHON) -m venv .venv-$*
	.venv-$*/$(SCRIPTS)/python $(PIP) $(shell grep '^torch==' constraints.txt) --editable . \
		--requirement examples/$*-requirements.txt
	echo '{}' > .venv-$*/ray_bootstrap_config.yaml
	HOME=$(abspath .venv-$*) $(LOCAL_RAY) .venv-$*/$(SCRIPTS)/python examples/with_$*.py

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	@echo "Installing into $(VENV). The first time, this takes a few minutes."
	$(BIN)/python $(INSTALL) --editable .
	touch $@

$(EXTRAS): $(VENV)/.%: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(BIN)/python $(INSTALL) --editable '.[$*]'
	touch $@ $(VENV)/.core

$(VENV)/.dev: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(BIN)/python $(INSTALL) --editable '.[dev]'
	touch $@ $(VENV)/.core $(EXTRAS)
