"""Puts back on a queue what `queue list --json` wrote."""

import hashlib
from collections.abc import Sequence
from typing import Any

import msgspec

from urlseen import InvalidInput, QueuedUrl
from urlseen.api.limits import MAX_DELAY_SECONDS
from urlseen.files.seeds import Seeds


class Import:
    def __init__(self) -> None:
        self.started_afresh = 0
        self._first_payloads: dict[int, bytes] = {}

    def arguments(self, path: str, seeds: Seeds, indexes: Sequence[int]) -> dict[str, Any]:
        """Return what `enqueue` takes, beside the URLs, for these entries of a batch."""
        entries = [_entry(path, seeds, index) for index in indexes]
        self.started_afresh += sum(x.attempts > 0 or x.visit > 1 or x.state == "failed" for x in entries)
        return {
            "keys": keys if any(keys := list(map(self._key, entries))) else None,
            "payloads": [x.payload for x in entries],
            "priority": [x.priority for x in entries],
            "hosts": [x.host or None for x in entries],
            # What is due for a claim is the end of its lease, and that stays behind with its worker.
            "delay_seconds": [
                0 if x.state == "claimed" else min(x.due_seconds or 0, MAX_DELAY_SECONDS) for x in entries
            ],
        }

    def _key(self, entry: QueuedUrl) -> str | None:
        """A listing has no keys. Requests to one URL that differ, as posts do, must not count as one."""
        digest = hashlib.blake2b(msgspec.json.encode([entry.url, entry.payload]), digest_size=16).digest()
        is_first = self._first_payloads.setdefault(hash(entry.url), digest) == digest
        return None if is_first else f"import:{digest.hex()}"


def _entry(path: str, seeds: Seeds, index: int) -> QueuedUrl:
    try:
        return msgspec.convert(seeds.entries[index], QueuedUrl)
    except msgspec.ValidationError as error:
        raise InvalidInput(
            f"{path}:{seeds.lines[index]}: not a line of `queue list --json`: {error}"
        ) from None
