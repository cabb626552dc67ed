"""What every backend offers: filters by name, each made unseen and then published in one step."""

import contextlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from urlseen.queue.ledger import Ledger
from urlseen_bloom.bloom import Bloom
from urlseen_bloom.errors import Conflict, InvalidInput, UnknownFilter
from urlseen_bloom.manifest import Manifest

if TYPE_CHECKING:
    from urlseen.index.base import Index

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
INDEX_KINDS = ("pages", "records")


@dataclass
class Parts:
    """All that is stored under one filter's name."""

    bloom: Bloom
    ledger: Ledger
    open_index: Callable[[str], "Index"]
    _indexes: dict[str, "Index"] = field(default_factory=dict)

    def index(self, kind: str) -> "Index":
        if kind not in self._indexes:
            self._indexes.setdefault(kind, self.open_index(kind))
        return self._indexes[kind]

    def close_sidecars(self) -> None:
        self.ledger.close()
        while self._indexes:
            self._indexes.popitem()[1].close()

    def close(self) -> None:
        self.close_sidecars()
        self.bloom.store.close()


class Backend(ABC):
    shown: str
    """The address, without any password."""

    def open(self, name: str) -> Parts:
        try:
            return self._open(check_name(name))
        except FileNotFoundError:
            raise self._unknown(name) from None

    @contextlib.contextmanager
    def creating(
        self, name: str, manifest: Manifest, replace: bool = False
    ) -> Iterator[tuple[Parts, dict[int, int]]]:
        """Yield a filter and its counts to fill. It takes the name only if the block succeeds."""
        if not replace and check_name(name) in self.names():
            raise self._taken(name)
        counts: dict[int, int] = {}
        parts = replaced = None
        try:
            parts = self._stage(check_name(name), manifest)
            yield parts, counts
            replaced = self._publish(name, parts, counts, replace)
        except BaseException as error:
            if parts:
                parts.close()
            self._purge(name, manifest.uid)
            if isinstance(error, FileExistsError) and parts:
                raise self._taken(name) from None
            raise
        if replaced:
            self._purge(name, replaced)

    def delete(self, name: str) -> None:
        if check_name(name) not in self.names():
            raise self._unknown(name)
        if uid := self._unpublish(name):
            self._purge(name, uid)

    def warnings(self) -> list[str]:
        """Return the ways in which this store, as it is set up, may lose data."""
        return []

    def close(self) -> None:  # noqa: B027  # most backends hold nothing
        """Close connections."""

    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def _open(self, name: str) -> Parts:
        """Raises `FileNotFoundError`."""

    @abstractmethod
    def _stage(self, name: str, manifest: Manifest) -> Parts: ...

    @abstractmethod
    def _publish(self, name: str, parts: Parts, counts: dict[int, int], replace: bool) -> str | None:
        """Return the uid of the filter that was replaced. Raises `FileExistsError`."""

    @abstractmethod
    def _unpublish(self, name: str) -> str | None:
        """Free the name, and return the uid that had it."""

    @abstractmethod
    def _purge(self, name: str, uid: str) -> None:
        """Delete what is stored under a uid, unless that filter has the name after all."""

    def _unknown(self, name: str) -> UnknownFilter:
        return UnknownFilter(
            f"there is no filter {name!r} in {self.shown}; check the name, "
            f"or create it with PUT /filters/{name}"
        )

    def _taken(self, name: str) -> Conflict:
        return Conflict(
            f"{self.shown} has a filter {name!r} already; choose another name or store, or pass --replace",
            code="filter_exists",
        )


def check_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InvalidInput(
            f"{name[:80]!r} is not a filter name: use 1 to 64 letters, digits and . _ -, "
            "starting with a letter or digit",
            code="invalid_name",
        )
    return name
