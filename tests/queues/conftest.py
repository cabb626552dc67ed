import pytest

from tests.model.points import Points
from urlseen import Filter


@pytest.fixture
def clock():
    with Points() as points:
        yield points


@pytest.fixture
def timed(clock, store):
    """A filter on each kind of store, whose time the test sets through `clock`."""
    with Filter(store, capacity=10_000) as seen:
        yield seen
