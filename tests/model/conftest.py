import pytest

pytest.register_assert_rewrite("tests.model.model", "tests.model.calls", "tests.model.crawl")
