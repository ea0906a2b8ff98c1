SHELL := bash
ENV := source scripts/env.sh &&
# Two processes with one thread each. The ROS tests share one, and its domain.
PYTEST := OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive pytest -n 2 --dist loadgroup

.PHONY: setup demo lint quick test

setup:
	@bash scripts/setup.sh

demo: setup
	@$(ENV) pst demo --force

lint: setup
	$(ENV) ruff check . && ruff format --check . && mypy && lint-imports

quick: setup
	$(ENV) $(PYTEST) -m "not slow"

test: lint
	$(ENV) $(PYTEST)
