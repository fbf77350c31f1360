PYTHON ?= python3
WORKERS ?= 3
BIN := .venv/bin
READY := .venv/.ready
SHELL_FILES = .ci/run $(shell find sbcvirt tests data -name '*.sh')

.PHONY: report test test-quick test-slow test-stock lint lab lab-down sample notebooks soak bench lock

report: $(READY) ## Draw every study from the recorded data
	$(BIN)/sbcvirt run all --out report -p boards ''

test: lint ## Lint, then run the tests and the notebooks under nbval
	$(BIN)/pytest -m 'not slow and not alone' -n $(WORKERS) --dist loadgroup --no-loadscope-reorder $(ARGS)
	$(BIN)/pytest -m 'not slow and alone' tests

test-quick: WORKERS = 2
test-quick: $(READY) ## Run the tests that need no root, no lab and little time
	$(BIN)/pytest -m 'not (slow or alone or lab or long)' -n $(WORKERS) --dist loadgroup --no-loadscope-reorder \
		tests $(ARGS)

test-slow: $(READY) ## Run the tests that are too long for CI
	$(BIN)/pytest -m slow $(ARGS)

test-stock: $(READY) ## Run every test of the stock Debian 13 board, also those too long for CI (needs root)
	$(BIN)/pytest -m lab tests/stock $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@if command -v shellcheck >/dev/null || [ "$$CI" = true ]; then set -x; shellcheck $(SHELL_FILES); \
	else echo "shellcheck is not installed, so the shell is not checked."; fi

lab: $(READY) ## Start the stand-in boards (needs root)
	$(BIN)/python -m tests.lab up

lab-down: $(READY)
	$(BIN)/python -m tests.lab down

sample: $(READY) ## Record what data/sample/ lacks, on a lab of its own (needs root)
	$(BIN)/python -m tests.record_sample $(ARGS)

notebooks: $(READY) ## Store fresh outputs in the notebooks
	$(BIN)/jupyter nbconvert --to notebook --execute --inplace \
		--ExecutePreprocessor.record_timing=False notebooks/*.ipynb
	out=$$(mktemp -d) && $(BIN)/sbcvirt run overhead --out $$out && \
		cp $$out/exports/answer-1-*.png docs/overhead.png && rm -r $$out
	$(BIN)/python -m tests.doc_pictures

soak: $(READY) ## Kill the controller or the link at 100 random moments (needs root)
	$(BIN)/python -m tests.soak $(ARGS)

bench: $(READY) ## Measure sbcvirt itself for docs/reference/performance.md (needs root and a quiet machine)
	$(BIN)/python -m tests.bench $(ARGS)

lock: $(READY) ## Resolve the newest versions into requirements.lock
	$(BIN)/uv pip compile -q --upgrade --universal --python-version 3.11 --extra test --no-header \
		--no-annotate pyproject.toml -o requirements.lock

$(READY): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("sbcvirt needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q uv
	$(BIN)/uv pip install -q --python $(BIN)/python --compile-bytecode -r requirements.lock -e .
	@touch $@
