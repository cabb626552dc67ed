"""Blocks, which keep a host or a prefix off the queue."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from urlseen.api import limits
from urlseen.api.messages import Block, TooLarge


class BlockList:
    def __init__(self, blocks: Sequence[Block] = ()) -> None:
        self.blocks = sorted(blocks, key=lambda block: (block.host or "", block.prefix or ""))
        prefixes: dict[str | None, list[str]] = {}
        for block in blocks:
            prefixes.setdefault(block.host, []).append(block.prefix or "")
        self._prefixes = {host: tuple(some) for host, some in prefixes.items()}

    def covers(self, url: str, host: str) -> bool:
        return any(url.startswith(self._prefixes.get(owner, ())) for owner in (host, None))


class Blocks(ABC):
    """Every enqueue needs them, so they are read again only when their stamp has changed."""

    _known: tuple[str, BlockList] = ("", BlockList())

    def current(self) -> BlockList:
        stamp, known = self._known
        if (latest := self._stamp()) != stamp:
            known = BlockList(self._read())
            self._known = (latest, known)
        return known

    def add(self, block: Block) -> None:
        blocks = self.current().blocks
        if len(blocks) >= limits.MAX_BLOCKS and block not in blocks:
            raise TooLarge(f"a filter may have {limits.MAX_BLOCKS:,} blocks; lift some, or pause the host")
        self.change([block], [])

    @abstractmethod
    def change(self, added: Sequence[Block], lifted: Sequence[Block]) -> None:
        """Store the change under a new stamp."""

    @abstractmethod
    def _stamp(self) -> str: ...

    @abstractmethod
    def _read(self) -> list[Block]: ...
