# The first target that needs QGIS installs it into ENV_PREFIX.
PYTHON ?= python3
PLATFORM :=
CHECK := memcheck
export ENV_PREFIX ?= $(CURDIR)/.env
ENV_FILE ?= environment.yml
RUN := scripts/in-env
WITHOUT_QGIS := gpu_geoproc/compute gpu_geoproc/runtime tests/compute tests/files tests/runtime
# The tests start Python hundreds of times, which is slow without bytecode. Their processes fill
# the cores, so BLAS's threads would only spin.
PYTEST := env PYTHONDONTWRITEBYTECODE= OPENBLAS_NUM_THREADS=1 \
	python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile
SHORT := not whole_card and not long
WITH_QGIS := $(addprefix tests/,algorithms files reference release \
	$(addprefix project/test_,examples.py help.py packaged_plugin.py))
PREBUILT := build/prebuilt
KERNELS := $(wildcard $(foreach d,*/*/* */*/*/*,$(addprefix gpu_geoproc/$d.,cu cuh cpp h)))

.PHONY: demo test test-gpu test-gpu-sanitized test-oldest test-minimum test-sanitized test-windows \
	lint format bench zip zip-prebuilt install env

demo: env
	$(RUN) python scripts/demo.py demo-output

# The tests that fill a card's memory cannot share it, so only test-gpu runs them.
test: env
	$(RUN) $(PYTEST) -m 'not whole_card' $(ARGS)

test-gpu: env
	$(RUN) python -m pytest --require-gpu $(ARGS)

test-gpu-sanitized: env
	$(RUN) compute-sanitizer --tool $(CHECK) --report-api-errors no --error-exitcode 1 \
		python -m pytest --require-gpu --unpooled -m 'gpu and $(SHORT)' tests/compute $(ARGS)

test-oldest:
	$(MAKE) test ENV_FILE=.ci/oldest-qgis.yml ENV_PREFIX="$(ENV_PREFIX)-oldest" \
		ARGS='-m "$(SHORT)" $(WITH_QGIS) $(ARGS)'

test-minimum:
	$(MAKE) test ENV_FILE=.ci/minimum.yml ENV_PREFIX="$(ENV_PREFIX)-minimum" \
		ARGS='-m "$(SHORT)" $(WITHOUT_QGIS) $(ARGS)'

test-sanitized:
	$(MAKE) env ENV_FILE=.ci/minimum.yml ENV_PREFIX="$(ENV_PREFIX)-minimum"
	ENV_PREFIX="$(ENV_PREFIX)-minimum" $(RUN) scripts/with-sanitizers $(PYTEST) \
		--capture=sys -m 'sanitized and $(SHORT)' tests/compute $(ARGS)

test-windows: env
	@command -v wine >/dev/null || { echo "This needs Wine: apt install wine wine64"; exit 1; }
	$(MAKE) env ENV_FILE=.ci/windows.yml ENV_PREFIX="$(ENV_PREFIX)-windows" PLATFORM=win-64
	$(RUN) python -m scripts.prebuild $(PREBUILT) win-amd64
	GPU_GEOPROC_CACHE=$(PREBUILT)/current scripts/in-wine "$(ENV_PREFIX)-windows" \
		-m pytest $(WITHOUT_QGIS) $(ARGS)

lint: env
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	@$(RUN) clang-format --dry-run --Werror $(KERNELS)
	$(RUN) mypy
	$(RUN) bandit --quiet --recursive gpu_geoproc

format: env
	$(RUN) ruff check --fix-only .
	$(RUN) ruff format .
	@$(RUN) clang-format -i $(KERNELS)

bench: env
	$(RUN) python -m benchmarks $(ARGS)

zip:
	@$(PYTHON) scripts/package.py zip

zip-prebuilt: env
	$(RUN) python -m scripts.prebuild $(PREBUILT)
	@$(PYTHON) scripts/package.py zip --prebuilt $(PREBUILT)/current

install:
	@$(PYTHON) scripts/package.py install $(if $(PROFILE),"$(PROFILE)")

# The environment keeps a copy of the list it was made from, and is updated when that differs.
env:
	@cmp -s $(ENV_FILE) "$(ENV_PREFIX)/environment.yml" || \
		{ $(PYTHON) scripts/create_env.py $(ENV_FILE) "$(ENV_PREFIX)" $(PLATFORM) && \
		  cp $(ENV_FILE) "$(ENV_PREFIX)/environment.yml"; }
