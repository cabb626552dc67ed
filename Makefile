PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
C_SOURCES := $(wildcard bloom/*/*.[ch] urlseen/*/*.[ch])
export PATH := $(PATH):$(CURDIR)/.tools/bin

.PHONY: run demo test test-peers lint benchmarks pins redis

run: .venv/product
	exec $(BIN)/urlseen serve $(FLAGS)

demo: .venv/product
	$(BIN)/python -m crawler_demo $(FLAGS)

test: .venv/dev redis
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -m 'not peers' $(FLAGS)

test-peers: .venv/dev redis
	$(INSTALL) --group peers
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m peers $(FLAGS)

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: .venv/dev redis
	$(INSTALL) --group benchmarks
	$(BIN)/python -m benchmarks $(FLAGS)

pins:
	rm -rf .tools/pins
	$(PYTHON) -m venv --upgrade-deps .tools/pins
	.tools/pins/bin/pip install --quiet --editable '.[scrapy,parquet,demo,plot]' --group dev --group peers --group benchmarks
	(head -n 1 constraints.txt; .tools/pins/bin/pip freeze --exclude-editable) > .tools/pins/constraints.txt
	mv .tools/pins/constraints.txt constraints.txt

# Without either program, the tests that need Redis say that they are skipped, and how to get it.
redis:
	@if ! command -v redis-server >/dev/null && command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix "$(CURDIR)/.tools/redis" --channel conda-forge redis-server && \
		mkdir -p .tools/bin && ln -sf ../redis/bin/redis-server .tools/bin/; \
	fi

.venv/product: pyproject.toml constraints.txt $(C_SOURCES)
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable '.[demo]'
	touch $@

.venv/dev: .venv/product
	$(INSTALL) 'pip>=25.1'  # for --group
	$(INSTALL) --editable '.[scrapy,parquet,demo,plot]' --group dev
	touch $@
