from tests.support.indexes import open_index  # noqa: F401
