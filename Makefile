PYTHON ?= python3
# DVC runs stages with the first programs on PATH.
export PATH := $(CURDIR)/.venv/bin:$(PATH)
# `make install PIP='uv pip'` is faster. TORCH_INDEX is a package source with another build of torch: see docs/install.md.
PIP ?= .venv/bin/python -m pip
INSTALL = VIRTUAL_ENV='$(CURDIR)/.venv' $(PIP) install --constraint constraints.txt

.PHONY: install pipeline repro test lint

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fairtrial needs Python 3.11 or later: run make PYTHON=python3.12, or whichever you have")'
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
ifdef TORCH_INDEX
	$(INSTALL) --no-deps --index-url '$(TORCH_INDEX)' torch torchvision
endif
	$(INSTALL) --editable '.[dev]'
	touch $@

pipeline: install
	.venv/bin/python -m fairtrial.pipeline.generator
	.venv/bin/python -m fairtrial.cli.reference

repro: install
	.venv/bin/dvc repro

# The test of DVC's plots draws them with the scripts that their page would fetch.
tests/vega/node_modules: tests/vega/package.json
	-npm install --prefix tests/vega --no-package-lock --no-audit --no-fund --ignore-scripts --legacy-peer-deps

test: install tests/vega/node_modules
	OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache
