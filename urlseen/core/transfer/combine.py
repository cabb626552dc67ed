"""The union or intersection of two filters, as frames."""

from collections.abc import Callable, Iterator

from urlseen.core.engine import Engine
from urlseen.core.transfer import frames
from urlseen.core.transfer.frames import Frame
from urlseen_bloom.bloom import Bloom
from urlseen_bloom.set_operations import Plan


def combine(operation: Callable[[Bloom, Bloom], Plan], first: Engine, second: Engine) -> Iterator[Frame]:
    first.settings.require_same_bits(
        second.settings,
        "the filters are incompatible: the first has {setting} {ours} and the second {theirs}",
    )
    plan = operation(first.seen, second.seen)
    yield frames.manifest_frame(plan.manifest)
    yield from (Frame(frames.BITS, data) for data in plan.blocks)
    yield frames.counts_frame(plan.counts)
    # Both queues whole, for an intersection too: a spare entry costs a fetch, a missing one a page.
    for engine in (first, second):
        yield from frames.of_queue(engine.data)
