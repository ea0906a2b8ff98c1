SHELL := bash
ENV := source scripts/env.sh &&

.PHONY: setup demo lint test

setup:
	@bash scripts/setup.sh

demo: setup
	@$(ENV) pst demo --force

lint: setup
	$(ENV) ruff check . && ruff format --check . && mypy && lint-imports

test: lint
	$(ENV) pytest
