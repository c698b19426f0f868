PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraints requirements.lock
STUBS := protos/equiquant_api/wire/v1
LOWEST := build/lowest
# Compiling takes minutes, so one set of kernels serves both to check indices and to try the lowest versions.
# Another numba would overwrite the kernels that are cached beside the source.
IN_LOWEST := NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(CURDIR)/$(LOWEST)/kernels $(LOWEST)/bin/python
WARM_UP := -c "from equiquant.warm import warm_up; warm_up()"
# More processes than two cores would need, since the servers' tests spend much of their time waiting.
# Reordered, the files with a few long tests would come last, and run alone.
PYTEST := -m pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder
KERNEL_TESTS := tests/scalar tests/vector tests/clean tests/simd --ignore tests/vector/test_quality.py
INTERFACE_TESTS := tests/api tests/contract tests/files tests/store tests/cli/test_commands.py tests/server/test_access.py \
	tests/server/test_metrics.py tests/test_dask.py tests/test_plots.py

.PHONY: run test test-strict kernels kernels-strict lint bench protos reference lock

run: .venv/.run  ## Start a server with a demonstration map
	$(BIN)/equiquant serve --demo

test: kernels  ## Run the tests
	$(BIN)/python $(PYTEST) $(ARGS)

test-strict: kernels-strict  ## Test kernels and interfaces with every index checked, on the lowest versions allowed
	$(IN_LOWEST) $(PYTEST) $(INTERFACE_TESTS) $(KERNEL_TESTS)

# The kernels are compiled first, or each of pytest's processes would compile them for itself.
kernels: .venv/.dev
	$(BIN)/python $(WARM_UP)

kernels-strict: $(LOWEST)/.installed
	$(IN_LOWEST) $(WARM_UP)

lint: .venv/.dev  ## Check style, types and layering
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev  ## Time every verb through every interface, or those that match ONLY=REGEX
	$(BIN)/python -m benchmarks.wide '$(ONLY)'

# protoc would import the stubs from `equiquant`, which is the service, so the imports are pointed at their own package.
protos: .venv/.dev  ## Generate the stubs from the .proto files
	rm -rf $(STUBS) build/stubs && mkdir -p build/stubs
	PATH="$(BIN):$$PATH" python -m grpc_tools.protoc -Iprotos --python_out=build/stubs --mypy_out=quiet:build/stubs \
		--grpc_python_out=build/stubs --mypy_grpc_out=quiet:build/stubs protos/equiquant/v1/*.proto
	mkdir $(STUBS) && touch $(STUBS)/__init__.py && rm build/stubs/equiquant/v1/types_pb2_grpc.*
	for stub in build/stubs/equiquant/v1/*; do \
		sed -E 's/equiquant\.v1(\.[a-z]+_pb2| import)/equiquant_api.wire.v1\1/g' $$stub > $(STUBS)/$${stub##*/}; \
	done

reference: .venv/.dev  ## Generate docs/reference.md from the docstrings
	$(BIN)/python docs/make_reference.py > docs/reference.md

lock: $(BIN)/uv  ## Pin every dependency
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml \
		--all-extras --group dev --group bench --output-file requirements.lock

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/.run: pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/.dev: pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) --editable '.[postgres,dask]' --group dev --group bench
	touch $@

$(LOWEST)/.installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable '.[postgres,dask]' --group test
	touch $@
