"""A filter's settings and layers. Growth and expiry are pure functions of these, the counts and the time."""

import secrets
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from urlseen_bloom import sizing
from urlseen_bloom.errors import FilterFull
from urlseen_bloom.kernel import BLOCK_CELLS

# An expiring filter starts a generation of layers this many times in one expiry period,
# so a key outlives the period by a quarter at most, and one more than this many are alive.
GENERATIONS = 4
MAX_LAYERS = 64
# Ranges of selectors on Redis Cluster. It divides evenly among 2 to 6, 10, 12, 15, 20 or 30 primaries.
CLUSTER_SHARDS = 60

# All layers together plan to spend half of the error rate, so that any two filters can be merged within it.
FIRST_LAYER_SHARE = 0.3
LATER_LAYERS_SHARE = 0.2

Counts = Mapping[int, int]
"""Keys in each layer, by layer id. They change with every batch, so stores keep them beside the manifest."""


class Shape(msgspec.Struct, frozen=True):
    """The settings that decide the bits."""

    capacity: int
    error_rate: float
    hash: str
    grow: bool
    expire_after: float | None
    removable: bool

    @property
    def block_bytes(self) -> int:
        return BLOCK_CELLS // 2 if self.removable else BLOCK_CELLS // 8


class Layer(msgspec.Struct, frozen=True, array_like=True):
    id: int
    blocks: int
    capacity: int
    """0 seals a layer that a set operation made: it takes no keys, and its error rate is its budget."""
    error_budget: float
    opened: float
    """When its generation began; 0 in a filter that does not expire."""

    def error_rate(self, counts: Counts) -> float:
        return sizing.error_rate(counts[self.id] / self.blocks) if self.capacity else self.error_budget


class Manifest(msgspec.Struct, frozen=True):
    uid: str
    """Tells this filter from an earlier or later one of the same name."""
    shape: Shape
    labels: dict[str, Any]
    """Settings of the code above, stored here so that they travel with the bits."""
    version: int = 0
    layers: tuple[Layer, ...] = ()
    """Oldest first. Only the last takes new keys."""
    next_layer_id: int = 0
    clock_fell: tuple[float, float] = (0.0, 0.0)
    """From when, and by how much, the clock was last found to have been set back."""

    @classmethod
    def new(cls, shape: Shape, labels: dict[str, Any], now: float) -> "Manifest":
        return cls(new_uid(), shape, labels).grown({}, 0, now)

    @property
    def size_bytes(self) -> int:
        return sum(layer.blocks for layer in self.layers) * self.shape.block_bytes

    @property
    def planned_bytes(self) -> int:
        """Return the size of a new filter once its capacity is in use."""
        return self.size_bytes * (GENERATIONS + 1 if self.shape.expire_after else 1)

    def changed(self, **fields: Any) -> "Manifest":
        return replace(self, version=self.version + 1, **fields)

    def error_rate(self, counts: Counts) -> float:
        return sum(layer.error_rate(counts) for layer in self.layers)

    def aged(self, now: float) -> "Manifest":
        """Return this manifest without its expired layers; itself, if nothing is due."""
        lifetime = self.shape.expire_after
        if lifetime is None or not self.layers:
            return self
        window = lifetime / GENERATIONS
        time, newest = self._time(now), self.layers[-1].opened
        if time < newest - window:
            # Otherwise a layer dated by a clock that ran years ahead would never expire.
            return self.changed(clock_fell=(newest, newest - now))
        if time < self.layers[0].opened + window + lifetime:
            return self
        return self.changed(layers=tuple(x for x in self.layers if time < x.opened + window + lifetime))

    def open_layer(self, now: float) -> Layer | None:
        """Return the layer that takes new keys, unless its generation is over."""
        if not self.layers:
            return None
        layer, lifetime = self.layers[-1], self.shape.expire_after
        if lifetime is not None and self._time(now) >= layer.opened + lifetime / GENERATIONS:
            return None
        return layer

    def limit(self, counts: Counts) -> int:
        """Return the count that the last layer may reach."""
        last = self.layers[-1]
        if self.shape.grow:
            return last.capacity
        return min(last.capacity, self.shape.capacity - sum(counts[x.id] for x in self.layers[:-1]))

    def require_room(self, counts: Counts, wanted: int) -> None:
        shape, total = self.shape, sum(counts.values())
        if wanted and not shape.grow and total + wanted > shape.capacity:
            raise FilterFull(
                f"the filter holds {total:,} of its {shape.capacity:,} URLs and may not grow, so it "
                f"refuses {wanted:,} more; checks still work. Create a larger filter, or one that grows"
            )

    def grown(self, counts: Counts, wanted: int, now: float) -> "Manifest":
        """Return this manifest with one more layer, which has room for `wanted` keys."""
        shape, total = self.shape, sum(counts.values())
        self.require_room(counts, wanted)
        if len(self.layers) >= MAX_LAYERS:
            raise FilterFull(f"the filter has all of its {MAX_LAYERS} layers; create one with more capacity")
        last = self.open_layer(now)
        siblings = [layer for layer in self.layers if last and layer.opened == last.opened]
        budget = self._next_budget(len(siblings))
        base = self._base_layer()
        largest = max((layer.capacity or counts[layer.id] for layer in siblings), default=0)
        needed = max(wanted, largest + 1 if last else total // GENERATIONS)
        blocks, capacity = base.blocks, min(base.capacity, base.blocks * sizing.keys_per_block(budget))
        while capacity < needed:
            # Doubling keeps each block inside one block of every smaller layer, which intersection needs.
            blocks *= 2
            capacity = blocks * sizing.keys_per_block(budget)
        opened = last.opened if last else self._time(now) if shape.expire_after else 0.0
        layer = Layer(self.next_layer_id, blocks, capacity, budget, opened)
        return self.changed(layers=(*self.layers, layer), next_layer_id=layer.id + 1)

    def _base_layer(self) -> Layer:
        """Return the smallest layer that a filter of this shape has."""
        capacity = self.shape.capacity
        if self.shape.expire_after:
            capacity = -(-capacity // GENERATIONS)
        budget = self._generation_budget() * FIRST_LAYER_SHARE
        # Two shards can each keep a copy of a block of bits, but copies of counters cannot be joined again.
        step = CLUSTER_SHARDS if self.shape.removable else 1
        blocks = -(-capacity // (sizing.keys_per_block(budget) * step)) * step
        return Layer(0, blocks, capacity, budget, 0.0)

    def _generation_budget(self) -> float:
        return self.shape.error_rate / (GENERATIONS + 1 if self.shape.expire_after else 1)

    def _next_budget(self, number: int) -> float:
        """Return what layer `number` of a generation may spend of the error rate."""
        # 1 / (n (n + 1)) sums to 1 and falls slowly, so late layers need few more bits than early ones.
        share = LATER_LAYERS_SHARE / (number * (number + 1)) if number else FIRST_LAYER_SHARE
        # Only a merged filter has spent so much that the second bound is the lower.
        unspent = self.shape.error_rate - sum(layer.error_budget for layer in self.layers)
        return min(self._generation_budget() * share, unspent / 2)

    def _time(self, now: float) -> float:
        """Return the filter's time, which runs on from where it was while the clock is set back."""
        fell_from, fell_by = self.clock_fell
        return now + fell_by if now < fell_from else now


def new_uid() -> str:
    return secrets.token_hex(6)
