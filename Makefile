PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
DEV := .venv/.installed-dev
INSTALL := $(BIN)/pip install --no-compile --constraint requirements.txt --editable
# Python compiles each library when it is first imported, and must be free to keep the result.
unexport PYTHONDONTWRITEBYTECODE
# Two workers with one thread each are quicker than one worker with two. Each takes whole files,
# in the order given, so the long ones go first and the notebooks fill the gaps.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadscope --no-loadscope-reorder -rs --nbval
QUICK := $(patsubst %,book/%.ipynb,digits/setup digits/ablation digits/patch_layer \
	digits/patch_route digits/companion sorting/setup sorting/smoothness sorting/split_hints \
	learn/transformer learn/sorter)
FIRST_PAGE := notebooks/digits/patch_route.ipynb

.PHONY: book html lab lessons paper-size check-paper-size test check test-installed lint refresh install dev

book: $(READY)  ## Re-execute every lesson and chapter from the shipped models, and build the site
	$(BIN)/circuitbook build

html: $(READY)  ## Render the stored notebooks only
	$(BIN)/circuitbook build --no-execute

lab: $(READY)  ## Open the chapters in JupyterLab; saving one also writes its .py source
	test -x $(BIN)/jupyter-lab || $(INSTALL) ".[lab]"
	$(BIN)/python -m circuitbook.publish.pairing --LabApp.default_url=/lab/tree/$(FIRST_PAGE) $(LAB_OPTIONS)

lessons: FIRST_PAGE := lessons/lesson-1-transformer.ipynb
lessons: lab  ## The same, at the first lesson. Your work stays in lessons/, which git ignores

paper-size: $(READY)  ## Rewrite the scorecard's verdicts on models of other sizes
	$(BIN)/circuitbook paper-size

check-paper-size: $(READY)  ## Fail if those have drifted
	$(BIN)/circuitbook paper-size --check

test: $(DEV)  ## The package, every chapter at smoke scale, and nbval on the quick chapters
	$(PYTEST) tests $(QUICK)

check: $(DEV)  ## The rest: nbval on all, the small models, kernels, browsers, Slurm, installing
	$(PYTEST) -m 'slow or installed or nbval' tests book
	$(BIN)/circuitbook paper-size --check

test-installed: $(DEV)  ## Of `check`, only installing from a wheel and from git, and TransformerLens
	$(BIN)/pytest -m installed

lint: $(DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

refresh: $(READY)  ## Rewrite the stored notebooks that nbval trusts: all, or CHAPTERS="sorting/setup"
	$(BIN)/circuitbook refresh $(CHAPTERS)

install: $(READY)  ## What reading, re-running and building the site need

dev: $(DEV)  ## Add nbval, and the test and lint tools

$(READY): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) ".[site]"
	touch $@

$(DEV): $(READY)
	$(INSTALL) ".[dev]"
	touch $@
