"""Duplicate records. `urlseen.records` loads NumPy and SciPy, and so only on first use."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from urlseen import InvalidInput
from urlseen.api.matches import Record
from urlseen.core.engine import Engine
from urlseen_service.http.routing import Call, Routes
from urlseen_service.http.verdicts import ForgottenIds, Ids, Verdicts, as_verdicts

routes = Routes()

MAX_RECORDS = 1000


class OneRecordOrMany(msgspec.Struct, forbid_unknown_fields=True):
    id: str | None = None
    record: dict[str, Any] | None = None
    records: Annotated[list[Record], Meta(max_length=MAX_RECORDS)] | None = None


class RecordSettings(msgspec.Struct, forbid_unknown_fields=True):
    threshold: float | None = None
    ignore: list[str] = []
    rank: list[list[str]] = []
    merge: Literal["sure", "likely"] | None = None
    distinct: list[str] = []


@routes.add("POST", "/records/seen")
async def seen(call: Call, body: OneRecordOrMany) -> Verdicts:
    """Say whether a kept record describes the same thing as each of these, and keep those that are new."""
    return await _answer(call, body, keep=True)


@routes.add("POST", "/records/check")
async def check(call: Call, body: OneRecordOrMany) -> Verdicts:
    """Say whether a kept record describes the same thing as each of these, recording nothing."""
    return await _answer(call, body, keep=False)


@routes.add("POST", "/records/forget")
async def forget(call: Call, body: Ids) -> ForgottenIds:
    """Delete kept records by id."""
    return ForgottenIds(await call.run_heavy(lambda engine: _live(engine).records.forget(body.ids)))


@routes.add("GET", "/records/settings")
async def settings(call: Call) -> RecordSettings:
    """Give the settings that records are compared with. A null threshold is found as they arrive."""
    stored = await call.run_heavy(lambda engine: _live(engine).records.settings)
    return RecordSettings(**msgspec.structs.asdict(stored))


@routes.add("PUT", "/records/settings")
async def configure(call: Call, body: RecordSettings) -> RecordSettings:
    """Fix the settings, before the first record. Only `merge` can be changed afterwards."""
    given = msgspec.structs.asdict(body)
    stored = await call.run_heavy(lambda engine: _live(engine).records.configure(**given))
    return RecordSettings(**stored)


async def _answer(call: Call, body: OneRecordOrMany, keep: bool) -> Verdicts:
    if body.records is None and body.id is not None and body.record is not None:
        records = [Record(body.id, body.record)]
    elif body.records is not None and body.id is None and body.record is None:
        records = body.records
    else:
        raise InvalidInput("send either `id` with `record`, or a list of those as `records`")

    def answer(engine: Engine) -> Verdicts:
        from urlseen.records.online import answers

        found = answers(_live(engine).data.index("records"), records, keep)
        return as_verdicts(found, alone=body.records is None)

    return await call.run_heavy(answer)


def _live(engine: Engine) -> Engine:
    # Raises if another process has deleted or replaced the filter, whose records must then match nothing.
    engine.seen.state()
    return engine
