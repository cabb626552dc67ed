"""A filter as a stream of frames, whatever store it comes from or goes to."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import msgspec

from urlseen.core.queue.steps import Queue
from urlseen.core.transfer import queue_frames
from urlseen.stores.base import INDEX_KINDS, FilterData, Store
from urlseen_bloom.bits import chunks
from urlseen_bloom.manifest import Counts, Manifest, new_uid

MANIFEST, BITS, COUNTS = b"M", b"B", b"C"
INDEXES = dict(zip(INDEX_KINDS, (b"P", b"R"), strict=True))

Progress = Callable[[int, int], object]
"""Takes the bytes just handled, and the bytes in all."""


class Frame(NamedTuple):
    kind: bytes
    data: bytes


def manifest_frame(manifest: Manifest) -> Frame:
    return Frame(MANIFEST, msgspec.json.encode(manifest))


def counts_frame(counts: Counts) -> Frame:
    return Frame(COUNTS, msgspec.json.encode(counts))


def of_queue(data: FilterData) -> Iterator[Frame]:
    return itertools.starmap(Frame, queue_frames.read(Queue(data)))


def read(data: FilterData) -> Iterator[Frame]:
    """Yield a live filter without pausing its writers.

    The queue comes after the bits. A URL is pending before it is seen, so each URL that these bits
    hold is in that queue, or is done.
    """
    manifest, counts = data.seen.state()
    yield manifest_frame(manifest)
    for layer in manifest.layers:
        for first, count in chunks(manifest, layer):
            yield Frame(BITS, data.seen.bits.read_blocks(layer, first, count))
    _, later = data.seen.state()  # These also cover the keys that arrived meanwhile.
    yield counts_frame({id: later.get(id, count) for id, count in counts.items()})
    yield from of_queue(data)
    for kind, letter in INDEXES.items():
        yield from (Frame(letter, chunk) for chunk in data.index(kind).export())


def write(frames: Iterable[Frame], store: Store, name: str, replace: bool) -> None:
    """Make a filter of the frames. Until it is whole, whatever had its name stays as it was."""
    frames = iter(frames)
    manifest = msgspec.json.decode(next(frames).data, type=Manifest)
    labels = {key: value for key, value in manifest.labels.items() if key != "last_snapshot"}
    manifest = msgspec.structs.replace(manifest, uid=new_uid(), labels=labels)
    with store.creating(name, manifest, replace) as (data, counts):
        for layer in manifest.layers:
            first = 0
            while first < layer.blocks:
                bits = next(frames).data
                data.seen.bits.write_blocks(layer, first, bits)
                first += len(bits) // manifest.shape.block_bytes
        counts.update(msgspec.json.decode(next(frames).data, type=dict[int, int]))
        queue = queue_frames.Writer(Queue(data))
        for frame in frames:
            if frame.kind in queue_frames.KINDS:
                queue.write(*frame)
            else:
                [kind] = (kind for kind, letter in INDEXES.items() if letter == frame.kind)
                data.index(kind).load(frame.data)
        queue.finish()


def watched(frames: Iterable[Frame], progress: Progress) -> Iterator[Frame]:
    total = 0
    for frame in frames:
        if frame.kind == MANIFEST:
            total = msgspec.json.decode(frame.data, type=Manifest).size_bytes
        elif frame.kind == BITS:
            progress(len(frame.data), total)
        yield frame
