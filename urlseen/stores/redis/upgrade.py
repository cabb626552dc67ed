"""Moving a queue of version 1 to version 2. It may be killed anywhere, and run by many servers at once."""

import msgspec

from urlseen.frontier.entries import Entries
from urlseen.frontier.version1 import OldEntry
from urlseen.stores.receipts import HASH_BYTES, Receipt, Receipts
from urlseen.stores.redis.logs import ROWS_A_SCRIPT
from urlseen_bloom.redis.bits import RedisBits
from urlseen_bloom.redis.wire import Wire, command

_OTHER_KEYS = ("open", "failed", "pending", "claimed", "delayed", "turns", "hosts")


def old_shards(wire: Wire, bits: RedisBits) -> list[int]:
    found = wire.run(command("EXISTS", f"{prefix}queue:entries") for prefix in bits.shard_prefixes)
    return [shard for shard, exists in enumerate(found) if exists]


def move(wire: Wire, bits: RedisBits, shards: list[int], entries: Entries, receipts: Receipts) -> None:
    """Each entry is stored anew before it is deleted, and storing one twice changes nothing."""
    prefixes = {shard: f"{bits.shard_prefixes[shard]}queue:" for shard in shards}
    # Without this field the scripts of version 1 take the shard for damaged, and leave it alone.
    wire.run(command("HDEL", f"{prefix}entries", "#round") for prefix in prefixes.values())
    _move_receipts(wire, bits, receipts)
    for shard, prefix in prefixes.items():
        cursor = None
        while cursor != b"0":
            cursor, fields = wire.call(
                command("HSCAN", f"{prefix}entries", cursor or 0, "COUNT", ROWS_A_SCRIPT)
            )
            packed = [value for key, value in zip(fields[::2], fields[1::2], strict=True) if key[:1] != b"#"]
            old = [msgspec.msgpack.decode(value, type=OldEntry) for value in packed]
            timed = [entry for entry in old if entry.state in ("claimed", "delayed")]
            for entry, due in zip(
                timed, wire.run(command("ZSCORE", prefix + x.state, x.key) for x in timed), strict=True
            ):
                entry.due = float(due or 1)
            for entry in old:
                entry.number = entry.number * len(bits.shard_prefixes) + shard
            if old:
                entries.put([entry.upgraded() for entry in old])
                wire.call(command("HDEL", f"{prefix}entries", *(entry.key for entry in old)))
        wire.run([command("UNLINK", prefix + name) for name in _OTHER_KEYS])
        wire.call(command("UNLINK", f"{prefix}entries"))


def _move_receipts(wire: Wire, bits: RedisBits, receipts: Receipts) -> None:
    with wire.translated():
        pattern = f"{bits.key_prefix}receipt:*"
        keys = [key.decode() for node in wire.primaries() for key in node.scan_iter(pattern, count=10_000)]
    for start in range(0, len(keys), ROWS_A_SCRIPT):
        some, answers = keys[start : start + ROWS_A_SCRIPT], []
        for key, stored in zip(some, wire.run(command("GET", key) for key in some), strict=True):
            if stored:
                receipt = Receipt(bytes.fromhex(key.rpartition(":")[2]), stored[:HASH_BYTES])
                answers.append((receipt, receipt.unpack(stored, 8 * (len(stored) - HASH_BYTES))))
        receipts.keep(answers)
