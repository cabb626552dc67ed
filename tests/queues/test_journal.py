"""The journal over a table of marks shows what one sorted set would."""

from hypothesis import given
from hypothesis import strategies as st

from urlseen.frontier.storage import Span
from urlseen.stores.sqlite.journal import Journal, Row


def mark(number):
    return b"r" + number.to_bytes(2)


runs = st.builds(
    lambda x, n, step: list(map(mark, range(x, x + n, step))),
    st.integers(0, 900),
    st.integers(0, 600),
    st.integers(1, 3),
)
starts = st.just(b"r") | st.integers(0, 1500).map(mark)
spans = st.builds(Span, starts, st.integers(0, 1600).map(mark), st.sampled_from([1, 2, 50, 300]))


@given(runs, st.lists(st.tuples(runs, runs, spans), max_size=8))
def test_any_span_after_any_writes(table, steps):
    def within(marks, start, stop, most):
        return [x for x in sorted(marks) if start <= x < stop][:most]

    journal, expected = Journal(), set(table)
    for removed, added, span in steps:
        journal.take(Row({}, removed, added))
        expected = expected - set(removed) | set(added)
        assert journal.find(span, lambda *x: within(table, *x)) == within(expected, *span[:3])
