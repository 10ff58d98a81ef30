PYTHON ?= python3
VENV := .venv
BIN := $(abspath $(VENV))/bin
SCENARIOS := $(notdir $(patsubst %/molecule.yml,%,$(wildcard molecule/*/molecule.yml))) sites
export PATH := $(BIN):$(PATH)
# Without bytecode, each of Ansible's many processes compiles its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: site setup test test-all test-quick test-lab test-more test-slow lint sanity pytest scenario scenarios mutation bench docs dist tool check-gpu clean
.NOTPARALLEL:

# ARGS goes to ansible-playbook, as in ARGS="--check --diff".
site: setup
ifeq ($(origin INVENTORY),undefined)
	$(BIN)/python -m tests.lab.demo $(ARGS)
else
	@test -n "$(INVENTORY)" || { echo "INVENTORY is empty. Name an inventory, or leave it out for the lab."; exit 2; }
	ANSIBLE_INVENTORY_UNPARSED_FAILED=true $(BIN)/ansible-playbook -i "$(INVENTORY)" site.yml $(ARGS)
endif

setup: $(VENV)/run-tools

# tests/suite.py says what each group holds.
test: $(VENV)/test-tools $(VENV)/release-tools
	@$(BIN)/python -m tests.suite test

test-quick test-lab test-more test-all test-slow: test-%: $(VENV)/test-tools $(VENV)/release-tools
	@$(BIN)/python -m tests.suite $*

lint: $(VENV)/test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p ansible_collections.gpufleet.core.plugins
	PYTHONPATH=collections $(BIN)/lint-imports
	$(BIN)/ansible-lint

sanity: $(VENV)/test-tools
	$(BIN)/python -m tests.sanity $(ARGS)

pytest: $(VENV)/test-tools $(VENV)/release-tools
	$(BIN)/pytest $(ARGS)

scenarios: $(addprefix scenario-,$(filter-out real_driver,$(SCENARIOS)))

scenario-%:
	@$(MAKE) --no-print-directory scenario S=$*

# A failure is repeated at the end, where a CI log that is cut short still has it.
scenario: $(VENV)/test-tools
ifeq ($(S),sites)
	$(BIN)/pytest tests/sites $(ARGS)
else
	@test -f "molecule/$(S)/molecule.yml" || { echo "Usage: make scenario S=NAME, one of: $(SCENARIOS)"; exit 2; }
	export ANSIBLE_LOG_PATH=$$(mktemp); trap '$(BIN)/python -m tests.lab down $(S); rm $$ANSIBLE_LOG_PATH' EXIT; \
	trap 'exit 130' INT TERM HUP; \
	$(BIN)/molecule -c .config/molecule/config.yml test -s $(S) || { grep -A60 'fatal:' $$ANSIBLE_LOG_PATH | sed '/PLAY RECAP/,$$d' | tail -n 40; exit 2; }
endif

# ARGS names modules, as in ARGS="work service".
mutation: $(VENV)/test-tools
	PYTHONPATH=collections $(BIN)/python -m tests.mutation $(ARGS)

bench: $(VENV)/test-tools
	PYTHONPATH=collections $(BIN)/python -m tests.benchmarks $(ARGS)

docs: setup $(VENV)/release-tools
	PYTHONPATH=collections $(BIN)/python -m tests.release.role_files
	PYTHONPATH=collections $(BIN)/python -m tests.release.surface
	PYTHONPATH=collections $(BIN)/python -m tests.release.findings
	$(BIN)/python -m tests.release.reference

dist: setup
	rm -f dist/gpufleet-core*.tar.gz
	$(BIN)/ansible-galaxy collection build --output-path dist
	cp dist/gpufleet-core-*.tar.gz dist/gpufleet-core.tar.gz

tool: $(VENV)/tool-libraries
	PYTHONPATH=collections $(BIN)/python -m ansible_collections.gpufleet.core.plugins.plugin_utils._tool_archive dist/gpufleet

# With HOST, the tool goes there over SSH for the length of the run. zoneinfo tells Python 3.9 from RHEL 8's own.
check-gpu: tool
ifeq ($(origin HOST),command line)
	@test -n "$(HOST)" || { echo "HOST is empty. Name a host, or leave it out for this machine."; exit 2; }
	@ssh $(HOST) 'for py in python3 python3.12 python3.11 python3.9 python3; do $$py -c "import zoneinfo" 2>/dev/null && break; done; \
	  tool=$$(mktemp) || exit; cat >$$tool; $$py $$tool check-gpu --save -; s=$$?; rm $$tool; exit $$s' \
	  <dist/gpufleet >dist/received; status=$$?; \
	if [ -s dist/received ]; then mv dist/received dist/gpu-profile.json; echo "Saved the hardware profile as dist/gpu-profile.json."; fi; \
	rm -f dist/received; exit $$status
else
	@echo "Checking this machine. For another: make check-gpu HOST=NAME"
	@$(BIN)/python dist/gpufleet check-gpu --save dist/gpu-profile.json
endif

clean:
	$(PYTHON) -m tests.lab down
	rm -rf dist .ansible .hypothesis .*_cache

$(VENV)/tool-libraries: requirements.txt
	$(PYTHON) -m venv $(VENV) || { echo "On Debian and Ubuntu, first: apt-get install python3-venv"; exit 1; }
	$(BIN)/pip install --quiet -r requirements.txt
	@touch $@

$(VENV)/run-tools: $(VENV)/tool-libraries
	@$(BIN)/python -c 'import sys; sys.exit(sys.version_info < (3, 10) and "Needs Python 3.10 or newer: delete $(VENV), and set PYTHON=")'
	$(BIN)/pip install --quiet 'ansible-core>=2.16'
	@touch $@

$(VENV)/test-tools: $(VENV)/run-tools requirements-dev.txt
	$(BIN)/pip install --quiet -r requirements-dev.txt
	@touch $@

$(VENV)/release-tools: $(VENV)/run-tools requirements-release.txt
	$(BIN)/python -m venv $(VENV)/release
	$(VENV)/release/bin/pip install --quiet -r requirements-release.txt
	@touch $@
