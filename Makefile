PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint requirements.lock
RUN := runs/demo

.PHONY: demo install test lint test-games test-stress test-learning test-slurm test-cuda test-windows bench \
	bench-commands bench-recipes bench-hour bench-replay bench-dataset bench-report results lock

demo: .venv/core  ## Train quick on Pong, then record the agent
	$(BIN)/python -m dqn_pl fit --config quick --run_dir $(RUN)
	$(BIN)/python -m dqn_pl play $(RUN) --out $(RUN)/agent.mp4

install: .venv/all  ## Every extra and tool

test: .venv/all
	$(BIN)/python -m compileall -q dqn_pl  # once, for the many processes that the tests start
	$(BIN)/pytest -q -n 2

lint: .venv/all
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

test-games: .venv/all  ## Every one-player game starts, takes updates and restores
	$(BIN)/pytest -q -n 2 -m slow tests/envs/test_all_games.py tests/sweep/test_sweep.py

test-stress: .venv/all  ## Fifty kills
	$(BIN)/pytest -q -m slow tests/training/test_stress.py

test-learning: .venv/all  ## The cartpole recipe on three seeds
	$(BIN)/pytest -q -n 2 -m slow tests/algorithm/test_learning.py

test-slurm: .venv/all  ## As root, with Debian's slurmctld, slurmd, slurm-client, munge and iproute2
	unshare --net tests/with_slurm.sh $(BIN)/pytest -q -m slow tests/sweep/test_slurm.py

test-cuda: .venv/all  ## On a machine with a GPU
	$(BIN)/pytest -q -n 4 -m cuda tests/kernels/test_cuda.py

test-windows: .venv/all  ## Windows' own Python under Wine; needs micromamba, and Debian's wine, wine64 and binutils-mingw-w64-x86-64
	tests/windows/with_wine.sh -m pytest -q -m slow tests/windows

bench: .venv/all
	$(BIN)/python -m benchmarks.speed

bench-commands: .venv/all
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.trials

bench-recipes: .venv/all
	$(BIN)/python -m benchmarks.recipes

bench-hour: .venv/all
	$(BIN)/python -m benchmarks.hour

bench-replay: .venv/all
	$(BIN)/python -m benchmarks.million

bench-dataset: .venv/all
	$(BIN)/python -m benchmarks.dataset

bench-report: .venv/all
	$(BIN)/python -m benchmarks.large_report

results: .venv/core  ## Redraw the docs' figures from the kept records
	$(BIN)/python -m results.redraw

lock: .venv/all  ## Pin what .venv holds
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' > requirements.lock

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml requirements.lock | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/all: pyproject.toml requirements.lock | $(BIN)/python
	$(PIP) --editable ".[onnx,datasets,hub,pictures,tensorboard,slurm,bench,dev]"
	touch .venv/core $@
