# make demo    see omni work, with no account
# make test    lint, types, import direction and the quick tests
# make test-slow   the other tests, each of which takes several seconds
# make test-real   test omni on llama.cpp and Ollama with a small real model; needs micromamba
# make setup   only install what `make test` needs, into .venv and .tools
# make bench   measure omni beside its peers; ONLY="sending sweep" or ONLY=all picks sections
# make soak    kill the daemon 500 times under load, and stream to a crowd
# make differential   compare omni with each vendor's own program, after every kind of disturbance
#
# PYTHON=python3.13 picks the interpreter. Without it, .venv keeps the one it has.

PYTHON ?= $(firstword $(realpath .venv/bin/python) python3)
INTERPRETER := $(shell "$(PYTHON)" -c \
	'import os, sys, zlib; print(zlib.crc32(os.fsencode(os.path.realpath(sys.executable))))' 2>/dev/null)
VENV := .venv/interpreter-$(INTERPRETER).stamp
PIP := .venv/bin/python -m pip --quiet --disable-pip-version-check
# One more than the cores, since tests also wait for engines.
WORKERS = $(shell "$(PYTHON)" -c 'import os; print(min(os.cpu_count() + 1, 8))')
PYTEST = .venv/bin/pytest -rfEs --numprocesses $(WORKERS) --dist worksteal
HAS_NVIM = PATH="$(CURDIR)/.tools/nvim/bin:$$PATH" NVIM_LOG_FILE=/dev/null \
	nvim --clean --headless +'execute "cquit" !has("nvim-0.10")' 2>/dev/null
HAS_NODE = PATH="$(CURDIR)/.tools/node/bin:$$PATH" node -e \
	'const [a, b] = process.versions.node.split("."); process.exit(a * 1000 + +b >= 22019 ? 0 : 1)'
CONDA_CREATE := micromamba create --quiet --yes --override-channels --channel conda-forge
REAL := .tools/llama.cpp.stamp .tools/ollama.stamp .tools/smol.gguf

.PHONY: demo test test-slow test-real setup lint bench soak differential nvim node need-python need-all
.NOTPARALLEL:

demo: need-python .venv/omni.stamp
	.venv/bin/omni demo

test: setup lint
	$(PYTEST) -m "not slow"

test-slow: setup
	$(PYTEST) -m slow

test-real: need-python $(REAL) .venv/dev.stamp
	.venv/bin/pytest -rfE tests/real/chat_servers.py

setup: need-all .venv/dev.stamp .tools/engines.stamp .tools/wheels.stamp
	@$(MAKE) --no-print-directory nvim || echo "Going on without the test of the Neovim example."
	@$(MAKE) --no-print-directory node || echo "Going on without the tests of pi."

lint: need-python .venv/dev.stamp
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-logo

bench soak: need-all .venv/dev.stamp .tools/engines.stamp .tools/wheels.stamp
	.venv/bin/python -m tests.$@ $(ONLY)

bench: $(if $(filter prompt_cache all,$(ONLY)),.tools/llama.cpp.stamp .tools/smol.gguf)
bench: $(if $(filter usage all,$(ONLY)),.tools/ccusage-18.0.11.stamp)

differential: need-all .venv/dev.stamp .tools/engines.stamp
	.venv/bin/pytest tests/differential/cross.py

need-python:
	@PYTHON="$(PYTHON)" sh scripts/need.sh python

need-all:
	@PYTHON="$(PYTHON)" sh scripts/need.sh python git node

$(VENV):
	"$(PYTHON)" -m venv $(if $(wildcard .venv/interpreter-*.stamp),--clear) .venv
	@touch $@

.venv/omni.stamp: $(VENV) pyproject.toml
	$(PIP) install --editable .
	@touch $@

.venv/dev.stamp: $(VENV) pyproject.toml
	$(PIP) install --editable '.[dev]'
	@touch $@ .venv/omni.stamp

.venv/real.stamp: $(VENV) pyproject.toml
	$(PIP) install --editable '.[real]'
	@touch $@

# Each server has a folder of its own. Ollama crashes if it finds llama.cpp's libraries.
.tools/llama.cpp.stamp: PACKAGE = llama.cpp=9222=cpu*
.tools/ollama.stamp: PACKAGE = ollama=0.24.0=cpu*
.tools/llama.cpp.stamp .tools/ollama.stamp:
	@sh scripts/need.sh micromamba
	rm -rf $(basename $@)
	$(CONDA_CREATE) --prefix "$(CURDIR)/$(basename $@)" '$(PACKAGE)'
	@touch $@

.tools/smol.gguf: scripts/fetch_model.py | .venv/real.stamp
	.venv/bin/python scripts/fetch_model.py $@

# Whether npm runs install scripts depends on its version and settings, so the two that put a
# native program in place are run by name.
.tools/engines.stamp: tests/engines.json
	mkdir -p .tools
	cp tests/engines.json .tools/package.json
	cd .tools && npm install --ignore-scripts --include=optional --no-package-lock --no-audit \
		--no-fund --loglevel=error
	cd .tools/node_modules/@anthropic-ai/claude-code && node -e 'require("./install.cjs")'
	cd .tools/node_modules/opencode-ai && node postinstall.mjs
	@touch $@

# Only the benchmark of `omni usage` needs this peer.
.tools/ccusage-%.stamp:
	npm install --prefix .tools/ccusage --ignore-scripts --no-package-lock --no-audit --no-fund \
		--loglevel=error ccusage@$*
	@touch $@

# The tests that install omni have no network.
.tools/wheels.stamp: $(VENV) pyproject.toml
	rm -rf .tools/wheels
	mkdir -p .tools/wheels
	.venv/bin/python scripts/requirements.py > .tools/requirements.txt
	$(PIP) wheel --wheel-dir .tools/wheels --requirement .tools/requirements.txt
	@touch $@

nvim:
	@if $(HAS_NVIM); then :; \
	elif command -v micromamba >/dev/null; then \
		echo "Installing Neovim into .tools/nvim"; \
		$(CONDA_CREATE) --prefix "$(CURDIR)/.tools/nvim" nvim; \
	else \
		echo "One test needs Neovim 0.10 or later. Install it, or micromamba to fetch it." >&2; \
		exit 1; \
	fi

node:
	@if $(HAS_NODE); then :; \
	elif command -v micromamba >/dev/null; then \
		echo "Installing Node 22 into .tools/node"; \
		$(CONDA_CREATE) --prefix "$(CURDIR)/.tools/node" nodejs=22; \
	else \
		echo "pi needs Node 22.19 or later. Install it, or micromamba to fetch it." >&2; \
		exit 1; \
	fi
