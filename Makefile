PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: book html lab paper-size check-paper-size test test-installed lint refresh install

book: $(READY)  ## Re-execute every chapter from the shipped models, and build the site
	$(BIN)/circuitbook build

html: $(READY)  ## Render the stored notebooks only
	$(BIN)/circuitbook build --no-execute

lab: $(READY)  ## Open the chapters in JupyterLab; saving one also writes its .py source
	test -x $(BIN)/jupyter-lab || $(BIN)/pip install --constraint requirements.txt --editable ".[lab]"
	$(BIN)/python -m circuitbook.publish.pairing
	$(BIN)/jupyter-lab --LabApp.default_url=/lab/tree/notebooks/digits/patch_route.ipynb $(LAB_OPTIONS)

paper-size: $(READY)  ## Rewrite the scorecard's column for models of the paper's size
	$(BIN)/circuitbook paper-size

check-paper-size: $(READY)  ## Fail if that column has drifted
	$(BIN)/circuitbook paper-size --check

# Two workers with one thread each are quicker than one worker with two.
test: $(READY)  ## Test the package, run every chapter at smoke scale, and check each with nbval
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadscope -m 'not installed' -rs --nbval tests book

test-installed: $(READY)  ## Install from a wheel and from git, and check against TransformerLens
	$(BIN)/pytest -m installed

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

refresh: $(READY)  ## Rewrite the stored notebooks that nbval trusts: all, or CHAPTERS="sorting/setup"
	$(BIN)/circuitbook refresh $(CHAPTERS)

install: $(READY)

$(READY): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --requirement requirements.txt --editable ".[dev]"
	touch $@
