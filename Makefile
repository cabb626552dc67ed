PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
C_SOURCES := $(wildcard bloom/*/*.[ch] urlseen/*/*.[ch] urlseen/*/*/*.[ch])
EXTRAS := all,scrapy,crawlee,parquet,demo,plot
SCRAPY_TESTS := $(patsubst %,tests/crawling/test_%.py,dupefilter payloads scheduler scrapy_hosts similar)
NEWEST_TESTS := tests/filters tests/queues tests/api
WITHOUT_EXTRAS = not test_pages_and_records and not test_they_have_the_same_methods
export PATH := $(PATH):$(CURDIR)/.tools/bin

.PHONY: run demo test test-model test-peers test-lowest lint benchmarks pins redis redis6 seaweedfs

run: .venv/product
	exec $(BIN)/urlseen serve $(FLAGS)

demo: .venv/product
	$(BIN)/python -m crawler_demo $(FLAGS)

test: .venv/dev redis
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -m 'not peers' $(FLAGS)

# Many more generated crawls than in `make test`. Another SEED gives other ones.
test-model: .venv/dev redis
	MODEL_ROUNDS=$(or $(ROUNDS),30) MODEL_SEED=$(or $(SEED),1) $(BIN)/pytest --numprocesses auto --maxprocesses 4 tests/model $(FLAGS)

test-peers: .venv/dev redis redis6 seaweedfs .tools/scrapy-oldest .tools/newest
	$(INSTALL) --group peers
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m peers $(FLAGS)
	PYTHONPATH=$(CURDIR)/.tools/scrapy-oldest $(BIN)/pytest --numprocesses 2 --dist worksteal $(SCRAPY_TESTS)
	[ ! -e .tools/newest/bin/python ] || .tools/newest/bin/python -m pytest --numprocesses 2 --dist worksteal -m 'not peers' $(NEWEST_TESTS) -k '$(WITHOUT_EXTRAS)'

# The newest Python that conda-forge has, with the light install. It takes no pins, since a pinned version may lack a
# wheel for it.
.tools/newest: pyproject.toml
	@if command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix "$(CURDIR)/$@" --channel conda-forge python=3.15 pip && \
		$@/bin/python -m pip install --quiet --prefer-binary --editable . pytest pytest-asyncio pytest-xdist hypothesis; \
	fi

# The oldest version of Scrapy, which stands in front of the pinned one on the path.
.tools/scrapy-oldest: | .venv/dev
	$(BIN)/python -m pip install --quiet --no-deps --target $@ scrapy==2.14.0 twisted==25.5.0

# The tests, with each dependency at the lowest version that pyproject.toml allows.
test-lowest: redis
	$(PYTHON) -m venv --clear --upgrade-deps .tools/lowest
	sed -n '/^dependencies/,/^.dependency-groups/p' pyproject.toml | sed 's/\[[a-z]*\]>=/>=/' \
		| grep -oE '[a-z0-9-]+>=[0-9.]+' | sed 's/>=/==/' > .tools/lowest/bounds.txt
	.tools/lowest/bin/pip install --quiet --constraint .tools/lowest/bounds.txt --editable '.[$(EXTRAS)]' --group dev
	.tools/lowest/bin/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -m 'not peers' $(FLAGS)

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
	.tools/pins/bin/pip install --quiet --editable '.[$(EXTRAS)]' --group dev --group peers --group benchmarks
	(head -n 1 constraints.txt; .tools/pins/bin/pip freeze --exclude-editable) > .tools/pins/constraints.txt
	mv .tools/pins/constraints.txt constraints.txt

# Without either program, the tests that need Redis say that they are skipped, and how to get it.
redis:
	@if ! command -v redis-server >/dev/null && command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix "$(CURDIR)/.tools/redis" --channel conda-forge redis-server && \
		mkdir -p .tools/bin && ln -sf ../redis/bin/redis-server .tools/bin/; \
	fi

# For the test that it is refused.
redis6:
	@if [ ! -e .tools/redis6/bin/redis-server ] && command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix "$(CURDIR)/.tools/redis6" --channel conda-forge redis-server=6.2; \
	fi

# An S3-compatible server.
seaweedfs:
	@if ! command -v weed >/dev/null && command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix "$(CURDIR)/.tools/seaweedfs" --channel conda-forge seaweedfs && \
		mkdir -p .tools/bin && ln -sf ../seaweedfs/bin/weed .tools/bin/; \
	fi

.venv/product: pyproject.toml constraints.txt $(C_SOURCES)
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable '.[all,demo]'
	touch $@

.venv/dev: .venv/product
	$(INSTALL) 'pip>=25.1'  # for --group
	$(INSTALL) --editable '.[$(EXTRAS)]' --group dev
	touch $@
