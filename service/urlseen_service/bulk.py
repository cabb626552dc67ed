"""A large list of URLs, worked through in pieces with other requests in between.

A thread would not do: decoding holds the GIL, and recording holds the filter's lock, for the whole batch.
"""

import asyncio
import functools
import io
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec

from urlseen import InvalidInput, Unavailable, UrlseenError, limits
from urlseen.batch import Batch
from urlseen.engine import Engine
from urlseen.receipts import Receipt
from urlseen_bloom.flags import opposite
from urlseen_bloom.local import LocalStore
from urlseen_service.routing import Call

_PIECE_BYTES = 32 * 1024
_SPACE = rb"[ \t\r\n]{0,20}"
_OPENING = re.compile(_SPACE.join([b"", rb"\{", rb'"(urls|keys)"', b":", rb"\["]))
_CLOSING = re.compile(_SPACE.join([rb"\]", rb"\}", rb"\Z"]))
_BETWEEN_STRINGS = re.compile(rb'"(,)' + _SPACE + rb'"')
_decode_strings = msgspec.json.Decoder(list[str]).decode


class Bulk(NamedTuple):
    call: Call
    engine: Engine
    pieces: list[Batch]

    @classmethod
    async def read(cls, call: Call) -> "Bulk | None":
        """Prepare a body that is one list of strings, for a local filter. Leave others to the general way."""
        engine, opening = call.service.catalog.opened.get(call.name), _OPENING.match(call.raw)
        closing = _CLOSING.search(call.raw, len(call.raw) - 64)
        if not (engine and opening and closing and isinstance(engine.bloom.store, LocalStore)):
            return None
        pieces, size = [], 0
        for items in _lists(call.raw, opening.end(), closing.start()):
            if not items or (size := size + len(items)) > limits.MAX_BATCH:
                return None
            pieces.append(engine.batch(items) if opening[1] == b"urls" else engine.batch(None, items))
            pieces[-1].keys = []  # Freeing them all at the end would be a stall too.
            await asyncio.sleep(0)
        return cls(call, engine, pieces)

    async def check(self) -> list[bytes]:
        return [await self._briefly(Engine.check, piece) for piece in self.pieces]

    async def add(self, receipt: Receipt | None) -> list[bytes]:
        """Record the pieces, and flag the new items of each."""
        # A receipt covers the whole batch, and a filter that may not grow refuses the whole batch.
        if receipt or not self.engine.settings.grow:
            return await self.call.run(functools.partial(self._add_at_once, receipt))
        flags = []
        try:
            for piece in self.pieces:
                flags.append(await self._briefly(Engine.add, piece))
        except (UrlseenError, OSError):
            if not any(1 in new for new in flags):
                raise
            # After an error, the retry would hear "seen" for those just recorded. So the rest count as new.
            flags += [b"\1" * piece.valid_count for piece in self.pieces[len(flags) :]]
        return flags

    async def in_order(self, flags: list[bytes]) -> tuple[list[bool | None], dict[int, InvalidInput]]:
        """Return whether each item was seen, and the errors by index."""
        seen: list[bool | None] = []
        errors: dict[int, InvalidInput] = {}
        for piece, new in zip(self.pieces, flags, strict=True):
            errors |= {len(seen) + index: error for index, error in piece.errors.items()}
            seen += piece.answers(opposite(new))
            await asyncio.sleep(0)
        return seen, errors

    async def _briefly(self, step: Callable[[Engine, Batch], bytes], piece: Batch) -> bytes:
        await asyncio.sleep(0)
        return await self.call.run_brief(lambda engine: step(self._unreplaced(engine), piece))

    def _add_at_once(self, receipt: Receipt | None, engine: Engine) -> list[bytes]:
        digests = b"".join([piece.digests for piece in self.pieces])
        new = io.BytesIO(self._unreplaced(engine).add_digests(digests, receipt))
        return [new.read(piece.valid_count) for piece in self.pieces]

    def _unreplaced(self, engine: Engine) -> Engine:
        if engine is not self.engine:  # Its rules and hash may be others.
            raise Unavailable("the filter was replaced during the request; try again")
        return engine


def _lists(raw: bytes, start: int, end: int) -> Iterator[list[str]]:
    """Decode the items of an array a piece at a time. An empty list means that this cannot be done."""
    while start <= end:
        reach = min(start + _PIECE_BYTES + 2 * limits.MAX_URL_BYTES, end)
        cut = _BETWEEN_STRINGS.search(raw, start + _PIECE_BYTES, reach)
        stop = cut.start(1) if cut else reach
        try:
            # A cut inside a string leaves that string open, so it cannot pass unnoticed.
            yield _decode_strings(b"[%b]" % raw[start:stop]) if cut or stop == end else []
        except (msgspec.DecodeError, UnicodeDecodeError):
            yield []
        start = stop + 1
