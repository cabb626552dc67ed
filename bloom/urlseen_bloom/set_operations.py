"""The union and the intersection of two filters of one shape, planned layer by layer and streamed."""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from bitarray import bitarray
from msgspec.structs import replace

from urlseen_bloom import sizing
from urlseen_bloom.bits import Bits, chunks
from urlseen_bloom.bloom import Bloom
from urlseen_bloom.errors import Conflict
from urlseen_bloom.kernel import BLOCK_CELLS
from urlseen_bloom.manifest import MAX_LAYERS, Counts, Layer, Manifest

# Turns a byte of two counters into one with a bit for each that is in use.
_USED_COUNTERS = bytes(2 * bool(byte & 0xF0) + bool(byte & 0x0F) for byte in range(256))


class _Input(NamedTuple):
    bits: Bits
    layer: Layer
    keys: int
    error_rate: float

    def read(self, first: int, count: int, blocks: int) -> bitarray:
        """Return blocks as if the layer had `blocks` of them, by repeating each for those nested in it."""
        own = [block // (blocks // self.layer.blocks) for block in range(first, first + count)]
        start, span = own[0], own[-1] - own[0] + 1
        data = memoryview(self.bits.read_blocks(self.layer, start, span))
        size = len(data) // span
        return bitarray(buffer=b"".join([data[(x - start) * size : (x - start + 1) * size] for x in own]))


@dataclass
class _Output:
    inputs: list[_Input]
    layer: Layer
    keys: int
    error_rate: float

    def sealed(self) -> Layer:
        return replace(self.layer, capacity=0, error_budget=self.error_rate)


class Plan(NamedTuple):
    manifest: Manifest
    counts: Counts
    blocks: Iterator[bytes]
    """Of every layer in turn."""


def union(first: Bloom, second: Bloom) -> Plan:
    """Lay two layers over each other where that costs no accuracy, and keep the others side by side."""
    manifest, ours = _inputs(first)
    outputs = [_Output([x], x.layer, x.keys, x.error_rate) for x in ours]
    for theirs in _inputs(second)[1]:
        if _has_bits(theirs) and not any(_overlay(manifest, output, theirs) for output in outputs):
            outputs.append(_Output([theirs], theirs.layer, theirs.keys, theirs.error_rate))
    outputs = [x for x in outputs if any(map(_has_bits, x.inputs))] or outputs[-1:]
    return _plan("union", manifest, outputs, operator.or_)


def intersection(first: Bloom, second: Bloom) -> Plan:
    """Intersect each layer with each of the other's, since the two may have put a key in different ones."""
    manifest, ours = _inputs(first)
    _, theirs = _inputs(second)
    pairs = [(a, b) for a in ours for b in theirs if _has_bits(a) and _has_bits(b)]
    _require_few_layers("intersection", len(pairs))
    # A key of one filter alone passes just when the other is wrong about it.
    error_rate = max(sum(x.error_rate for x in ours), sum(x.error_rate for x in theirs))
    outputs = []
    for a, b in pairs:
        layer = Layer(0, max(a.layer.blocks, b.layer.blocks), 0, 0.0, min(a.layer.opened, b.layer.opened))
        outputs.append(_Output([a, b], layer, _shared_keys(manifest, a, b), error_rate / len(pairs)))
    return _plan("intersection", manifest, outputs, _least if manifest.shape.removable else operator.and_)


def _inputs(bloom: Bloom) -> tuple[Manifest, list[_Input]]:
    manifest, counts = bloom.state()
    return manifest, [_Input(bloom.bits, x, counts[x.id], x.error_rate(counts)) for x in manifest.layers]


def _has_bits(source: _Input) -> bool:
    return bool(source.keys or not source.layer.capacity)


def _overlay(manifest: Manifest, output: _Output, theirs: _Input) -> bool:
    layer, other = output.layer, theirs.layer
    # Counters cannot be laid over each other: a key in both would need forgetting twice.
    if manifest.shape.removable or len(output.inputs) > 1 or output.inputs[0].bits is theirs.bits:
        return False
    if (layer.blocks, layer.opened) != (other.blocks, other.opened) or not (
        layer.capacity and other.capacity
    ):
        return False
    keys = output.keys + theirs.keys - _shared_keys(manifest, output.inputs[0], theirs)
    error_rate = sizing.error_rate(keys / layer.blocks)
    if error_rate > max(layer.error_budget, output.error_rate + theirs.error_rate):
        return False
    output.inputs.append(theirs)
    output.keys, output.error_rate = keys, error_rate
    return True


def _shared_keys(manifest: Manifest, a: _Input, b: _Input) -> int:
    """Estimate how many keys both hold, from how much more often than by chance a cell is empty in both."""
    layer = max(a.layer, b.layer, key=lambda each: each.blocks)
    cells = layer.blocks * BLOCK_CELLS
    empty = [cells] * 3
    for first, count in chunks(manifest, layer):
        x, y = a.read(first, count, layer.blocks), b.read(first, count, layer.blocks)
        for n, blocks in enumerate((x, y, x | y)):
            empty[n] -= _used_cells(blocks, manifest.shape.removable)
    in_a, in_b, in_both = (max(count, 1) / cells for count in empty)
    shared = math.log(in_both / (in_a * in_b)) * cells / sizing.HASHES
    return min(max(round(shared), 0), a.keys, b.keys)


def _used_cells(blocks: bitarray, counting: bool) -> int:
    return (bitarray(buffer=blocks.tobytes().translate(_USED_COUNTERS)) if counting else blocks).count()


def _least(x: bitarray, y: bitarray) -> bitarray:
    """Return the lesser of each two counters.

    A byte has two, which are worked on apart, each with room above it.
    """
    ones, least = int.from_bytes(b"\1" * x.nbytes), 0
    for shift in (0, 4):
        a, b = (int.from_bytes(blocks.tobytes()) >> shift & ones * 15 for blocks in (x, y))
        where_b_is_less = ((a + ones * 16 - b) >> 4 & ones) * 15
        least |= (a ^ ((a ^ b) & where_b_is_less)) << shift
    return bitarray(buffer=least.to_bytes(x.nbytes))


def _require_few_layers(operation: str, layers: int) -> None:
    if layers >= MAX_LAYERS:
        raise Conflict(
            f"the {operation} would have {layers} layers and a filter has under {MAX_LAYERS}; "
            "these filters have grown too far past their capacity"
        )


def _plan(
    operation: str, like: Manifest, outputs: list[_Output], join: Callable[[bitarray, bitarray], bitarray]
) -> Plan:
    _require_few_layers(operation, len(outputs))
    outputs.sort(key=lambda output: (output.layer.opened, output.layer.capacity - output.keys))
    promised, error_rate = like.shape.error_rate, sum(output.error_rate for output in outputs)
    if error_rate >= promised:
        raise Conflict(
            f"the {operation} would have an error rate of {error_rate:.2g}, past the promised {promised:g}; "
            "make the filters with more capacity"
        )
    layers = [output.sealed() for output in outputs]
    if outputs and (last := outputs[-1]).keys < last.layer.capacity:
        is_affordable = error_rate - last.error_rate + last.layer.error_budget < promised
        layers[-1] = last.layer if is_affordable else layers[-1]
    numbered = tuple(replace(layer, id=number) for number, layer in enumerate(layers))
    manifest = like.changed(layers=numbered, next_layer_id=len(numbered))

    def blocks() -> Iterator[bytes]:
        for output in outputs:
            for first, count in chunks(manifest, output.layer):
                read = [source.read(first, count, output.layer.blocks) for source in output.inputs]
                yield (join(*read) if len(read) > 1 else read[0]).tobytes()

    return Plan(manifest, {number: output.keys for number, output in enumerate(outputs)}, blocks())
