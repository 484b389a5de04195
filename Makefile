# The system's Python comes first, as other users must be able to run what the tests install.
PYTHON ?= $(shell for python in /usr/bin/python3 python3; do \
	$$python -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2> /dev/null \
	&& echo $$python && break; done)
VENV := .venv
# Tests at once: one for each core, but at least 2 and at most 4.
JOBS ?= $(shell n=$$(nproc); echo $$((n < 2 ? 2 : n > 4 ? 4 : n)))
# Without cached bytecode, each of the tests' thousands of processes would compile gridlite anew.
unexport PYTHONDONTWRITEBYTECODE
TOOLS := $(VENV)/tools-installed
INSTALLED := $(VENV)/installed
# It lints the web page. Nothing else needs Node.
BIOME := node_modules/.bin/biome
KUBERNETES := $(VENV)/kubernetes
C_SOURCES := $(wildcard $(addsuffix /*.[ch],clients/* clients/drmaa/* daemons/*))

.PHONY: develop demo test conformance test-pythons test-upgrade test-sites test-systemd differential
.PHONY: test-long test-migration test-power test-kubernetes test-slurm simulate chaos stress bench lint format wheel clean

# An editable install in .venv, with the C programs compiled.
develop: $(INSTALLED)

demo: $(INSTALLED)
	PATH="$(CURDIR)/$(VENV)/bin:$$PATH" docs/demo.sh

test: $(INSTALLED)
	$(VENV)/bin/pytest -n $(JOBS) --dist worksteal -m 'not long' $(TESTS)

# Real daemons under load, or on PostgreSQL.
test-long: $(INSTALLED)
	$(VENV)/bin/pytest -n $(JOBS) --dist worksteal -m long $(TESTS)

# CASES is a regular expression, such as qstat/ or ^inputs/.
conformance:
	tests/conformance/run tests/cluster -j $$(($(JOBS) + 1)) \
		--not-implemented tests/conformance/not-implemented '$(CASES)'

test-pythons: $(INSTALLED)
	tests/other-pythons

test-upgrade:
	tests/release/check

test-sites:
	tests/sites/run $(SITES)

test-migration:
	tests/peers/gridengine install
	tests/migration/run

differential: $(INSTALLED)
	tests/peers/gridengine install
	tests/differential/run

test-systemd: $(INSTALLED)
	tests/systemd/run

test-kubernetes: $(INSTALLED) $(KUBERNETES)
	PATH="$$PATH:$(CURDIR)/$(KUBERNETES)/bin" $(VENV)/bin/pytest tests/end_to_end/test_scale_kubernetes.py

test-slurm:
	tests/peers/slurm install
	tests/slurm/run

test-power: $(INSTALLED)
	tests/power/run

SEEDS ?= 10000
simulate: $(INSTALLED)
	PYTHONPATH=tests $(VENV)/bin/python -m simulation.faults 0 $(SEEDS)
	PYTHONPATH=tests $(VENV)/bin/python -m simulation.shepherd_crashes 0 $(SEEDS)
	PYTHONPATH=tests $(VENV)/bin/python -m simulation.scaling 0 $$(($(SEEDS) / 10))
	PYTHONPATH=tests $(VENV)/bin/python -m simulation.preemption 0 $$(($(SEEDS) / 20))

# CHAOS is the number of jobs, then of rounds of faults, then a seed, such as '400 32 7'.
chaos: $(INSTALLED)
	PYTHONPATH=tests $(VENV)/bin/python -m chaos $(CHAOS)

# CHECKS is a regular expression, such as ^damaged.
stress:
	tests/stress/run tests/cluster '$(CHECKS)'

bench: $(INSTALLED)
	tests/peers/gridengine install
	tests/peers/slurm install
	tests/benchmarks/compare tests/cluster tests/peers/gridengine tests/peers/slurm
	PYTHONPATH=tests $(VENV)/bin/python -m benchmarks.scale
	PYTHONPATH=tests $(VENV)/bin/python -m benchmarks.web
	PYTHONPATH=tests $(VENV)/bin/python -m benchmarks.pools
	tests/slurm/run compare

lint: $(INSTALLED) $(BIOME)
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
	$(BIOME) ci --error-on-warnings
	$(VENV)/bin/python hatch_build.py

format: $(INSTALLED) $(BIOME)
	$(BIOME) format --write
	$(VENV)/bin/ruff format
	$(VENV)/bin/ruff check --fix --output-format concise

# Portable wheels. pip fetches ziglang to compile them.
WHEEL_ARCHS ?= x86_64 aarch64
wheel: $(TOOLS)
	for arch in $(WHEEL_ARCHS); do \
		GRIDLITE_WHEEL_ARCH=$$arch $(VENV)/bin/pip wheel --quiet --no-deps --wheel-dir dist . || exit; \
	done

clean:
	rm -rf $(VENV) dist node_modules gridlite/libexec .*_cache .hypothesis

$(BIOME): package-lock.json
	npm ci --silent --ignore-scripts
	touch $@

$(KUBERNETES): | $(TOOLS)
	micromamba create -qy -p $(CURDIR)/$@ -c conda-forge kubernetes-server etcd

$(TOOLS): requirements-dev.txt
	@test -n "$(PYTHON)" || { echo 'Python 3.11 or newer is needed, with venv' \
		'(on Debian: apt install python3-venv)' >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --requirement requirements-dev.txt
	touch $@

# Without a compiler, the build needs ziglang, which pip fetches only for an isolated build.
$(INSTALLED): $(TOOLS) pyproject.toml hatch_build.py $(C_SOURCES) $(wildcard etc/*/*)
	$(VENV)/bin/pip install --quiet --no-deps --editable . \
		$$(command -v $(CC) > /dev/null && echo --no-build-isolation)
	touch $@
