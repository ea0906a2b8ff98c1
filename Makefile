SHELL := bash
ENV := source scripts/env.sh &&
# Two processes with one thread each. The ROS tests share one, and its domain.
PYTEST := OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive pytest -n 2 --dist loadgroup

.PHONY: setup demo lint quick test gpu-check

setup:
	@bash scripts/setup.sh

demo: setup
	@$(ENV) pst demo --force

lint: setup
	$(ENV) ruff check . && ruff format --check . && mypy && lint-imports

# It takes .venv if there is one, and otherwise the Python on the path. DEVICE=cpu rehearses it.
gpu-check:
	@PATH="$$PWD/.venv/bin:$$PATH" python3 scripts/gpu_check.py --device $(or $(DEVICE),cuda)

quick: setup
	$(ENV) $(PYTEST) -m "not slow"

test: lint
	$(ENV) $(PYTEST)
