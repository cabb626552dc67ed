"""A filter's settings: their defaults, their ranges, and which of them may change."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import msgspec

from urlseen.api.operating import SettingValues
from urlseen.urls.rules import RULES_VERSION, UrlRules
from urlseen_bloom.errors import Conflict, DataLost, InvalidInput
from urlseen_bloom.manifest import Manifest, Shape

_UNITS = {"w": 7 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_MAX_DROP_PARAMS_BYTES = 1000
_TIMES = ("created", "last_snapshot")
CHANGEABLE = ("max_attempts", "log_bytes")


class Options(TypedDict, total=False):
    """Settings as a caller gives them. What is left out, or None, is the stored value or else the default."""

    capacity: int | None
    error_rate: float | None
    hash: str | None
    grow: bool | None
    rules: str | None
    drop_params: str | Sequence[str] | None
    expire_after: str | float | None
    removable: bool | None
    max_attempts: int | None
    log_bytes: int | None
    group_by: str | None
    rules_from: Sequence[str] | None


class Settings(SettingValues, frozen=True, forbid_unknown_fields=True):
    @classmethod
    def stored_in(cls, manifest: Manifest) -> "Settings":
        labels = {name: value for name, value in manifest.labels.items() if name not in _TIMES}
        if (version := labels.pop("rules_version")) != RULES_VERSION:
            raise DataLost.newer("the filter's set of URL rules", version, RULES_VERSION)
        try:
            return msgspec.convert(msgspec.structs.asdict(manifest.shape) | labels, cls)
        except msgspec.ValidationError as error:
            raise DataLost(
                f"the filter has a setting from a later version ({error}); upgrade urlseen"
            ) from None

    def with_options(self, options: Mapping[str, Any]) -> "Settings":
        given = {name: value for name, value in options.items() if value is not None and name != "rules_from"}
        if isinstance(given.get("expire_after"), str):
            is_never = given["expire_after"].strip().lower() == "never"
            given["expire_after"] = None if is_never else parse_duration(given["expire_after"])
        if isinstance(given.get("drop_params"), str):
            given["drop_params"] = [given["drop_params"]]
        for name in ("capacity", "log_bytes"):
            if isinstance(given.get(name), float) and given[name].is_integer():
                given[name] = int(given[name])  # 1e9 is how people write a billion.
        try:
            settings = msgspec.convert(msgspec.structs.asdict(self) | given, Settings)
        except msgspec.ValidationError as error:
            raise InvalidInput(f"bad setting: {error}", code="invalid_setting") from None
        drop_params = settings.url_rules().drop_params
        if len(",".join(drop_params).encode()) > _MAX_DROP_PARAMS_BYTES:
            raise InvalidInput(
                f"drop_params may take {_MAX_DROP_PARAMS_BYTES} bytes; shorten it with a final *"
            )
        return msgspec.structs.replace(settings, drop_params=drop_params)

    def url_rules(self) -> UrlRules:
        return UrlRules(self.rules, self.drop_params)

    def new_manifest(self, now: float) -> Manifest:
        labels: dict[str, Any] = msgspec.structs.asdict(self) | {
            "rules_version": RULES_VERSION,
            "created": now,
        }
        shape = Shape(**{name: labels.pop(name) for name in Shape.__struct_fields__})
        return Manifest.new(shape, labels, now)

    def require_same_bits(self, other: "Settings", complaint: str) -> None:
        """Raise unless both decide the same bits. `complaint` holds {setting}, {ours} and {theirs}."""
        for setting in self.__struct_fields__:
            ours, theirs = getattr(self, setting), getattr(other, setting)
            if ours != theirs and setting not in CHANGEABLE:
                ours, theirs = show(setting, ours), show(setting, theirs)
                raise Conflict(complaint.format(setting=setting, ours=ours, theirs=theirs), "settings_differ")


def parse_duration(text: str) -> float:
    """Return the seconds in a duration such as `30d`."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(ms|[smhdw]?)", text.strip().lower())
    # "1M" is a month to some and a minute to others.
    if not match or text.strip().endswith("M"):
        raise InvalidInput(
            f"{text[:40]!r} is not a duration; write a number and ms, s, m (minutes), h, d or w, as in 30d"
        )
    return float(match[1]) * _UNITS[match[2] or "s"]


def show(setting: str, value: Any) -> str:
    """Return a setting's value as a user would type it."""
    if value is None or value == ():
        return "none"
    if setting == "expire_after":
        unit = next((unit for unit in "dhm" if value % _UNITS[unit] == 0), "s")
        return f"{value / _UNITS[unit]:g}{unit}"
    return ",".join(value) if isinstance(value, tuple) else str(value).lower()
