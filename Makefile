BIN := .venv/bin

.PHONY: setup setup-test run lint test bench

setup:
	@scripts/setup.sh

setup-test:
	@scripts/setup.sh --test

run: setup
	@rm -rf demo
	@$(BIN)/swarmd init demo
	@$(BIN)/swarmd --config demo/config.toml run --until-idle

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: setup-test lint
	$(BIN)/pytest -n auto --dist worksteal

bench: setup-test
	$(BIN)/python -m benchmarks $(ONLY)
