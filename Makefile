# The everyday commands. Each installs what is missing first.

VENV := $(CURDIR)/.venv
JOBS ?= $(shell nproc)
# The packaging tests build wheels, which takes minutes. PYTEST_FLAGS= runs them too.
PYTEST_FLAGS ?= -m "not packaging"

.PHONY: run test build lint format bench wheels clean

run: ## Start a server, send it a frame, print the answer, stop
	scripts/install-packages build
	cmake --preset default -DWINNOW_CUDA_NEEDS_DRIVER=ON
	cmake --build build --target winnow-server winnow
	scripts/demo

test: build ## Run every test
	ctest --preset default -j $(JOBS)
	$(VENV)/bin/python -m pytest -n $(JOBS) --maxprocesses 8 $(PYTEST_FLAGS)

build: $(VENV)/test.done ## Build everything into build/
	scripts/install-packages build test
	cmake --preset default -DWINNOW_CUDA_NEEDS_DRIVER=OFF -DWINNOW_PYTHON=ON -DPython_EXECUTABLE=$(VENV)/bin/python
	cmake --build build

lint: build $(VENV)/lint.done ## Check format, lints and types
	scripts/install-packages lint
	scripts/lint

format: $(VENV)/lint.done ## Format all code
	scripts/lint --fix

bench: build $(VENV)/bench.done ## Compare with other libraries; writes build/peers/
	PYTHONPATH=build/python $(VENV)/bin/python -m bench.peers --out build/peers

wheels: $(VENV)/wheels.done ## Build the Python packages into dist/; PYTHONS="python3.11 python3.12" names the Pythons
	scripts/install-packages build
	scripts/make-wheels $(PYTHONS)

clean:
	rm -rf build build-* $(VENV)

$(VENV)/bin/pip:
	scripts/install-packages test
	python3 -m venv $(VENV)

$(VENV)/%.done: requirements/%.txt | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet -r $<
	touch $@
