# Each target builds the environment that it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test faults lint kafka schemas install-check image-check bench bench-env clean

demo: .venv/has-base  ## The service on an embedded broker, with a simulated fleet
	$(BIN)/windthrow demo

test: .venv/has-test  ## The tests, on real Kafka where it can run
	$(BIN)/pytest

faults: .venv/has-test  ## The whole fault suite: kills, rebalances and broker failures
	$(BIN)/pytest tests/service/faults -m "slow or not slow"

install-check: .venv/has-test  ## The demo, installed outside the checkout from a wheel and from a git URL
	$(BIN)/pytest tests/demo/test_install.py -m slow

image-check: .venv/has-test  ## The Dockerfile's install steps, outside a container
	$(BIN)/pytest tests/deploy/test_deploy.py -m slow

lint: .venv/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka: .venv/has-test  ## A throwaway broker on 127.0.0.1:9092
	$(BIN)/python -m tests.support.broker

schemas: .venv/has-base  ## Regenerate schemas/ from the models
	$(BIN)/python -m windthrow.outputs.schemas schemas

bench: .venv/has-bench  ## Every interface beside its peers; rewrites the tables of docs/speed.md
	$(BIN)/python -m benchmarks

bench-env: .venv/has-bench  ## Then: .venv/bin/python -m benchmarks, or benchmarks.NAME

clean:
	rm -rf .venv .kafka

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 15) else "Python 3.15 or later is needed: make PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/has-base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
