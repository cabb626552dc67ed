"""A filter as a stream of frames, whatever store it comes from or goes to."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import msgspec

from urlseen.api.messages import Block
from urlseen.frontier.entries import CLAIMED, PENDING, Entry, Place
from urlseen.frontier.hosts import HostRecord
from urlseen.frontier.version1 import OldEntry
from urlseen.stores.base import INDEX_KINDS, FilterData, Store
from urlseen.urls.rules.hosts import DEFAULTS
from urlseen_bloom.bits import chunks
from urlseen_bloom.manifest import Counts, Manifest, new_uid

MANIFEST, BITS, COUNTS = b"M", b"B", b"C"
HOSTS, BLOCKS, ENTRIES, OLD_ENTRIES = b"H", b"K", b"U", b"Q"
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


def queue_frames(data: FilterData) -> Iterator[Frame]:
    """Yield hosts, blocks and entries, with claims given back, while workers go on.

    A page's links are queued before it is done, and get higher numbers. So reading on until nothing
    more comes yields, of each page, either the page or its links.
    """
    data.check_queue()
    hosts, after = data.hosts.get([DEFAULTS]), None  # First, so that no host is placed twice.
    while hosts:
        yield Frame(HOSTS, msgspec.msgpack.encode(hosts))
        hosts = data.hosts.scan(after)
        after = hosts[-1].name if hosts else None
    yield Frame(BLOCKS, msgspec.msgpack.encode(data.blocks.current().blocks))
    place, ends = Place(), 0
    while ends < 2:  # On a Cluster, the first end only shows that the logs have been read.
        entries, is_last = data.entries.scan(place, one_host=False, payloads=True)
        ends = ends + 1 if is_last else 0
        if entries:
            place = Place(number=entries[-1].number)
            yield Frame(ENTRIES, msgspec.msgpack.encode(list(map(_given_back, entries))))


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
    yield from queue_frames(data)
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
        for frame in frames:
            _store(frame, data)


def _store(frame: Frame, data: FilterData) -> None:
    if frame.kind == HOSTS:
        hosts = msgspec.msgpack.decode(frame.data, type=list[HostRecord])
        if hosts := [host for host in hosts if host != HostRecord(host.name)]:
            data.hosts.put(hosts)
    elif frame.kind == BLOCKS:
        if blocks := msgspec.msgpack.decode(frame.data, type=list[Block]):
            data.blocks.change(blocks, [])
    elif frame.kind in (ENTRIES, OLD_ENTRIES):
        if frame.kind == ENTRIES:
            entries = msgspec.msgpack.decode(frame.data, type=list[Entry])
        else:
            entries = [old.upgraded() for old in msgspec.msgpack.decode(frame.data, type=list[OldEntry])]
        for entry in entries:
            entry.ticket = secrets.token_hex(6)  # One URL may rightly be there twice.
        data.entries.put(entries)
    else:
        [kind] = (kind for kind, letter in INDEXES.items() if letter == frame.kind)
        data.index(kind).load(frame.data)


def _given_back(entry: Entry) -> Entry:
    if entry.is_claimed:
        entry.state, entry.attempts, entry.due = entry.state - CLAIMED + PENDING, entry.attempts - 1, 0.0
    entry.number, entry.token, entry.ticket = 0, "", ""
    return entry


def watched(frames: Iterable[Frame], progress: Progress) -> Iterator[Frame]:
    total = 0
    for frame in frames:
        if frame.kind == MANIFEST:
            total = msgspec.json.decode(frame.data, type=Manifest).size_bytes
        elif frame.kind == BITS:
            progress(len(frame.data), total)
        yield frame
