"""Puts back on a queue what `queue list --json` wrote."""

import hashlib
from collections.abc import Sequence
from typing import Any

import msgspec

from urlseen import InvalidInput, QueuedUrl
from urlseen.api.limits import MAX_DELAY_SECONDS
from urlseen.api.messages import History
from urlseen.files.seeds import Seeds


class Import:
    def __init__(self) -> None:
        self._first_entries: dict[int, bytes] = {}

    def read(self, path: str, seeds: Seeds, indexes: Sequence[int]) -> tuple[list[History], dict[str, Any]]:
        """Return the histories of these entries of a batch, and what `enqueue` takes beside their URLs."""
        entries, histories = [], []
        for index in indexes:
            try:
                entries.append(entry := _unclaimed(_entry_in(seeds.entries[index])))
                histories.append(msgspec.convert(entry, History, from_attributes=True))
            except msgspec.ValidationError as error:
                line = f"{path}:{seeds.lines[index]}"
                raise InvalidInput(f"{line}: not a line of `queue list --json`: {error}") from None
        return histories, {
            "keys": keys if any(keys := list(map(self._key, entries))) else None,
            "payloads": [x.payload for x in entries],
            "priority": [x.priority for x in entries],
            "hosts": [x.host or None for x in entries],
            "delay_seconds": [min(x.due_seconds or 0, MAX_DELAY_SECONDS) for x in entries],
        }

    def _key(self, entry: QueuedUrl) -> str | None:
        """Return what decides whether an entry is new, unless that is its URL.

        A listing does not have the keys. An entry that had its own, as a post does, must not make its URL
        seen, and a URL's second entry must not count as a repeat of the first.
        """
        facts = msgspec.json.encode([entry.url, entry.key_id, entry.payload, entry.host, entry.state])
        digest = hashlib.blake2b(facts, digest_size=16).digest()
        is_first = not entry.key_id and self._first_entries.setdefault(hash(entry.url), digest) == digest
        return None if is_first else f"import:{digest.hex()}"


def _entry_in(fields: dict[str, Any]) -> QueuedUrl:
    """A listing that has been through a data frame has 1.0 for 1, and null for what it left out."""
    given = {name: value for name, value in fields.items() if value is not None}
    return msgspec.convert({"payload": None, "error": None} | given, QueuedUrl, strict=False)


def _unclaimed(entry: QueuedUrl) -> QueuedUrl:
    """A claim stays behind with its worker, and a hold with its host."""
    if entry.state == "claimed":
        return msgspec.structs.replace(
            entry, state="pending", attempts=max(entry.attempts - 1, 0), due_seconds=0
        )
    return msgspec.structs.replace(entry, state="pending") if entry.state == "held" else entry
