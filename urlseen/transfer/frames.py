"""A filter as a stream of frames, whatever store it comes from or goes to."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import msgspec

from urlseen.backends.base import INDEX_KINDS, Backend, Parts
from urlseen.queue.entries import Entry
from urlseen.queue.queue import export
from urlseen_bloom.manifest import Counts, Manifest, new_uid
from urlseen_bloom.store import chunks

MANIFEST, BLOCKS, COUNTS, ENTRIES = b"M", b"B", b"C", b"Q"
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


def queue_frames(parts: Parts) -> Iterator[Frame]:
    return (Frame(ENTRIES, msgspec.msgpack.encode(entries)) for entries in export(parts.ledger))


def read(parts: Parts) -> Iterator[Frame]:
    """Yield a live filter without pausing its writers.

    The queue comes after the bits. A URL is pending before it is seen, so each URL that these bits
    hold is in that queue, or is done.
    """
    manifest, counts = parts.bloom.state()
    yield manifest_frame(manifest)
    for layer in manifest.layers:
        for first, count in chunks(manifest, layer):
            yield Frame(BLOCKS, parts.bloom.store.read_blocks(layer, first, count))
    _, later = parts.bloom.state()  # These also cover the keys that arrived meanwhile.
    yield counts_frame({id: later.get(id, count) for id, count in counts.items()})
    yield from queue_frames(parts)
    for kind, letter in INDEXES.items():
        yield from (Frame(letter, chunk) for chunk in parts.index(kind).export())


def write(frames: Iterable[Frame], backend: Backend, name: str, replace: bool) -> None:
    """Make a filter of the frames. Until it is whole, whatever had its name stays as it was."""
    frames = iter(frames)
    manifest = msgspec.json.decode(next(frames).data, type=Manifest)
    labels = {key: value for key, value in manifest.labels.items() if key != "last_snapshot"}
    manifest = msgspec.structs.replace(manifest, uid=new_uid(), labels=labels)
    kinds = {letter: kind for kind, letter in INDEXES.items()}
    with backend.creating(name, manifest, replace) as (parts, counts):
        for layer in manifest.layers:
            first = 0
            while first < layer.blocks:
                data = next(frames).data
                parts.bloom.store.write_blocks(layer, first, data)
                first += len(data) // manifest.shape.block_bytes
        counts.update(msgspec.json.decode(next(frames).data, type=dict[int, int]))
        for letter, data in frames:
            if letter == ENTRIES:
                parts.ledger.put(msgspec.msgpack.decode(data, type=list[Entry]))
            else:
                parts.index(kinds[letter]).load(data)


def watched(frames: Iterable[Frame], progress: Progress) -> Iterator[Frame]:
    total = 0
    for frame in frames:
        if frame.kind == MANIFEST:
            total = msgspec.json.decode(frame.data, type=Manifest).size_bytes
        elif frame.kind == BLOCKS:
            progress(len(frame.data), total)
        yield frame
