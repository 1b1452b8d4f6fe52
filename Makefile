PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST := $(VENV)/lowest
PARALLEL := -n auto --dist loadgroup --no-loadscope-reorder

.PHONY: demo test test-core test-installs test-lowest docs bench format

demo: $(VENV)/.core
	$(BIN)/rotonda demo

# With CI set, every test runs, and a missing server or browser is a failure.
test: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest $(PARALLEL) -q $(if $(CI),--durations=15,--quick)

# A few seconds of tests that need few packages, for another Python: make test-core PYTHON=python3.14 VENV=.venv/3.14
test-core: $(VENV)/.core
	$(BIN)/python -m pip install --quiet --editable ".[langchain]" pytest pytest-timeout
	$(BIN)/pytest -q tests/guards $(patsubst %,tests/engine/test_%.py,annotations building child_tasks pausing running)

# The wheel and a git URL of the last commit, with no extra and each one alone. Needs Python 3.10 and 3.14 on PATH.
test-installs: $(VENV)/.dev
	$(BIN)/pytest -q tests/installs/check_installs.py

# The tests on the oldest Python, with the lowest version of each dependency that pyproject.toml allows.
# Pydantic needs a later typing-extensions, so test-installs tries the lowest of that.
test-lowest: $(VENV)/.dev
	$(BIN)/uv venv --quiet --clear --python 3.10 $(LOWEST)
	$(BIN)/uv pip compile --quiet --python $(LOWEST) --resolution lowest-direct --all-extras --no-deps \
		--no-emit-package typing-extensions pyproject.toml --output-file $(LOWEST)/lowest.txt
	$(BIN)/uv pip install --quiet --python $(LOWEST) --constraint $(LOWEST)/lowest.txt --editable ".[all]" --group dev
	$(LOWEST)/bin/pytest $(PARALLEL) -q $(TESTS)

# The tests make the same build, in a folder of their own.
docs: $(VENV)/.docs
	$(BIN)/zensical build --strict --clean

bench: $(VENV)/.bench
	$(BIN)/python benchmarks/run.py $(WORKLOADS)

format: $(VENV)/.dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

# Dependency groups need pip 25.1.
$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable ".[all]" --group dev
	@touch $@

$(VENV)/.docs: pyproject.toml | $(BIN)/python
	@$(BIN)/python -c 'import sys; sys.exit("The site needs Python 3.11 or later." if sys.version_info < (3, 11) else 0)'
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
	$(BIN)/python -m pip install --quiet --group docs
	@touch $@

$(VENV)/.bench: $(VENV)/.dev
	$(BIN)/python -m pip install --quiet --group bench
	@touch $@
