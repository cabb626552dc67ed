"""What the queue stores, and how a batch becomes entries."""

import hashlib
import re
import secrets
import time
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from urlseen import limits
from urlseen.batch import Batch
from urlseen.receipts import Receipt
from urlseen_bloom.errors import InvalidInput, TooLarge
from urlseen_bloom.kernel import DIGEST_BYTES

State = Literal["pending", "delayed", "claimed", "failed"]

_HOST = re.compile(r"\s*[\w+.-]+://(?:[^/?#]*@)?(\[[\w:.]*\]|[^\x00-\x20/\\?#:]{0,255})")
_SELECTOR_DIGITS = 16
_KEY_DIGITS = 32


class Entry(msgspec.Struct, array_like=True, gc=False):
    """Stored as this array in snapshots and in Redis, and as these columns in SQLite."""

    key: str
    """32 hex digits. The first half is the selector of the URL's bits, which decides its Redis shard."""
    url: str
    host: str
    payload: str
    """JSON, or empty."""
    priority: int
    created: float
    attempts: int = 0
    state: State = "pending"
    error: str = ""
    number: int = 0
    """Rises with each entry that a shard takes."""
    token: str = ""
    """Of the latest claim, until that is released."""

    @property
    def selector(self) -> int:
        return int.from_bytes(bytes.fromhex(self.key[:_SELECTOR_DIGITS]), "little")

    def decoded_payload(self) -> Any:
        return msgspec.json.decode(self.payload) if self.payload else None


class Offer(NamedTuple):
    """An entry for each valid URL of a batch. Those that turn out new, and the forced ones, are queued."""

    entries: list[Entry]
    forced: bytes

    @classmethod
    def of(
        cls,
        batch: Batch,
        urls: Sequence[str],
        payloads: Sequence[Any] | None,
        priority: int | Sequence[int],
        force: bool | Sequence[bool],
        receipt: Receipt | None = None,
    ) -> "Offer":
        priorities = batch.valid(_one_each("priority", priority, len(urls)))
        forced = bytes(map(bool, batch.valid(_one_each("force", force, len(urls)))))
        texts = [_encode_payload(x) for x in batch.valid(_one_each("payloads", payloads, len(urls)))]
        if not all(isinstance(x, int) and abs(x) <= limits.MAX_PRIORITY for x in set(priorities)):
            raise InvalidInput(f"a priority is a whole number within ±{limits.MAX_PRIORITY:,}")
        digits, now = batch.digests.hex(), time.time()
        entries = [
            Entry(digits[start : start + _KEY_DIGITS], url, host_of(url), payload, rank, now)
            for start, url, payload, rank in zip(
                range(0, len(digits), 2 * DIGEST_BYTES), batch.valid(urls), texts, priorities, strict=True
            )
        ]
        if any(forced):
            # Each forced entry is one more, with a key of its own; a retry must arrive at the same keys.
            seed = receipt.id if receipt else secrets.token_bytes(16)
            for index, entry in enumerate(entries):
                if forced[index]:
                    own = hashlib.blake2b(index.to_bytes(8), key=seed, digest_size=8).hexdigest()
                    entry.key = entry.key[:_SELECTOR_DIGITS] + own
        return cls(entries, forced)


def host_of(url: str) -> str:
    match = _HOST.match(url)
    return match[1].lower().strip("[]") if match else ""


def _one_each(name: str, value: Any, count: int) -> Sequence[Any]:
    if not isinstance(value, Sequence):
        return [value] * count
    if len(value) != count:
        raise InvalidInput(f"there are {count} urls and {len(value)} values in {name}; give one for each URL")
    return value


def _encode_payload(payload: Any) -> str:
    if payload is None:
        return ""
    try:
        encoded = msgspec.json.encode(payload)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"a payload must be plain JSON: {error}") from None
    if len(encoded) > limits.MAX_PAYLOAD_BYTES:
        raise TooLarge(
            f"a payload may take {limits.MAX_PAYLOAD_BYTES:,} bytes, and one takes {len(encoded):,}"
        )
    # One that a worker could not decode would spoil every claim that it came in.
    if encoded.count(b"[") + encoded.count(b"{") > limits.MAX_PAYLOAD_DEPTH and _is_too_deep(payload):
        raise InvalidInput(f"a payload may be nested {limits.MAX_PAYLOAD_DEPTH} deep at most")
    return encoded.decode()


def _is_too_deep(payload: Any) -> bool:
    level = [payload]
    for _ in range(limits.MAX_PAYLOAD_DEPTH):
        containers = (
            x.values() if isinstance(x, dict) else x for x in level if isinstance(x, dict | list | tuple)
        )
        level = [item for container in containers for item in container]
    return bool(level)
