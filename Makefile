PYTHON ?= python3
CORES ?= 8
BIN := .venv/bin
# Benchmarks give every rival one core, and the allocator settings of a workflow job.
BENCH := env OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MALLOC_MMAP_THRESHOLD_=1073741824 \
	MALLOC_TRIM_THRESHOLD_=4294967296 taskset -c 0 $(BIN)/python -m

.PHONY: report test lint smoke bench docs lock

report: .venv/.installed
	$(BIN)/snakemake --cores $(CORES) report

test: .venv/.installed
	$(BIN)/pytest -n 2

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check workflow
	$(BIN)/snakemake --lint

smoke: .venv/.installed
	for study in config/config.yaml $(wildcard config/studies/*.yaml) examples/study.yaml; do \
		$(BIN)/snakemake --cores $(CORES) report --configfile $$study --config size=smoke || exit 1; \
	done

bench: .venv/.peers
	for name in $(or $(ONLY),fno solvers flow pipeline memory feedback precision accuracy commands faults); do \
		$(BENCH) benchmarks.$$name || exit 1; \
	done

docs: .venv/.installed
	$(BIN)/python -m physfeed.study.reference > docs/config.md

.venv/.installed: requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

.venv/.peers: .venv/.installed
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[bench]'
	touch $@

# Pins the newest releases that pyproject.toml allows. Torch's pin is set here, with no build tag.
lock:
	$(PYTHON) -m venv --clear .venv/lock
	.venv/lock/bin/pip install --quiet torch==2.13.0 '.[dev]'
	.venv/lock/bin/pip freeze --exclude physfeed | sed -E 's/\+[a-z0-9]+$$//' \
		| grep -vE '^(nvidia-|cuda-|triton)' > requirements.lock
	rm -r .venv/lock
