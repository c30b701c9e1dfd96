BIN := .venv/bin

.PHONY: setup setup-test install run lint check diagrams test test-all test-mathlib test-systemd bench soak

setup:
	@scripts/setup.sh

setup-test:
	@scripts/setup.sh --test

install:
	@scripts/install.sh

run: setup
	@rm -rf demo
	@$(BIN)/swarmd init demo
	@$(BIN)/swarmd --config config.toml run --until-idle

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check: lint
	$(BIN)/pytest -n auto --dist worksteal -m "not slow and not long"

diagrams: setup
	$(BIN)/python scripts/draw_states.py

# One more than there are cores, since many tests wait for a server.
WORKERS := $(shell echo $$(($$(nproc) + 1)))

test: setup-test lint
	$(BIN)/python -m compileall -q swarmd
	$(BIN)/pytest -n $(WORKERS) --dist worksteal -m "not long"

test-all: setup-test lint
	$(BIN)/pytest -n $(WORKERS) --dist worksteal

test-mathlib: setup
	@test -n "$(MATHLIB_PROJECT)" || { echo "set MATHLIB_PROJECT to a built Lake project that has Mathlib" >&2; exit 2; }
	MATHLIB_PROJECT="$(MATHLIB_PROJECT)" $(BIN)/pytest -v --durations=0 --timeout=3600 tests/mathlib/on_mathlib.py

test-systemd:
	@scripts/setup.sh --guest
	$(BIN)/pytest -v --durations=0 --timeout=1800 tests/systemd/in_guest.py

bench: setup-test
	$(BIN)/python -m benchmarks $(ONLY)

soak: setup-test
	$(BIN)/python -m tests.soak $(if $(SEEDS),--seeds $(SEEDS)) $(if $(FAULTS),--faults $(FAULTS)) $(if $(GUARDS),--guards $(filter-out all,$(GUARDS)))
