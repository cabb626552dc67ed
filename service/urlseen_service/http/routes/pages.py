"""Near-duplicate pages and copied passages. `urlseen.pages` loads NumPy, and so only on first use."""

from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
from msgspec import Meta

from urlseen import InvalidInput, Page, Passage
from urlseen.core.engine import Engine
from urlseen_service.http.routing import Call, Routes
from urlseen_service.http.verdicts import ForgottenIds, Ids, Verdicts, as_verdicts

if TYPE_CHECKING:
    from urlseen.pages.kept import KeptPages

routes = Routes()

MAX_PAGES = 10_000


class OnePageOrMany(msgspec.Struct, forbid_unknown_fields=True):
    id: str | None = None
    text: str | None = None
    html: str | None = None
    pages: Annotated[list[Page], Meta(max_length=MAX_PAGES)] | None = None


class PassagesWanted(msgspec.Struct, forbid_unknown_fields=True):
    text: str | None = None
    html: str | None = None
    id: str | None = None
    gap: int = 0
    min_length: int = 0


class Passages(msgspec.Struct, omit_defaults=True):
    passages: list[Passage]
    text: str | None = None


class PageSettings(msgspec.Struct, forbid_unknown_fields=True):
    threshold: float | None = None
    shingles: Literal["words", "characters"] | None = None
    shingle_size: int | None = None
    passages: bool | None = None
    k: int | None = None
    window: int | None = None
    similarity_only: bool | None = None


@routes.add("POST", "/pages/seen")
async def seen(call: Call, body: OnePageOrMany) -> Verdicts:
    """Say whether a kept page is nearly the same as each of these, and keep those that are new."""
    return await _answer(call, body, record=True)


@routes.add("POST", "/pages/check")
async def check(call: Call, body: OnePageOrMany) -> Verdicts:
    """Say whether a kept page is nearly the same as each of these, recording nothing."""
    return await _answer(call, body, record=False)


@routes.add("POST", "/pages/forget")
async def forget(call: Call, body: Ids) -> ForgottenIds:
    """Delete kept pages by id."""
    return ForgottenIds(await call.run_heavy(lambda engine: _kept(engine).forget(body.ids)))


@routes.add("POST", "/pages/passages")
async def passages(call: Call, body: PassagesWanted) -> Passages:
    """List the passages shared with kept pages. For HTML, offsets refer to the answer's `text`."""
    found, text = await call.run_heavy(lambda engine: _kept(engine).passages(**msgspec.structs.asdict(body)))
    return Passages(found, None if body.html is None else text)


@routes.add("GET", "/pages/settings")
async def settings(call: Call) -> PageSettings:
    """Give the settings that pages are compared with."""
    stored = await call.run_heavy(lambda engine: _kept(engine).settings())
    return PageSettings(**msgspec.structs.asdict(stored))


@routes.add("PUT", "/pages/settings")
async def configure(call: Call, body: PageSettings) -> PageSettings:
    """Fix the settings, before the first page. Ones that contradict the stored settings are refused."""
    stored = await call.run_heavy(lambda engine: _kept(engine).configure(msgspec.to_builtins(body)))
    return PageSettings(**msgspec.structs.asdict(stored))


async def _answer(call: Call, body: OnePageOrMany, record: bool) -> Verdicts:
    if body.pages is None and body.id is not None:
        pages = [Page(body.id, body.text, body.html)]
    elif body.pages is not None and body.id is body.text is body.html is None:
        pages = body.pages
    else:
        raise InvalidInput("send either `id` with `text` or `html`, or a list of those as `pages`")
    answers = await call.run_heavy(lambda engine: _kept(engine).answers(pages, record))
    return as_verdicts(answers, alone=body.pages is None)


def _kept(engine: Engine) -> "KeptPages":
    from urlseen.pages import kept, parser_process

    # Raises if another process has deleted the filter, whose pages must then match nothing.
    engine.seen.state()
    return kept.KeptPages(engine.data.index("pages"), parser_process.run)
