"""URLs to keys: two URLs count as one exactly when their keys are equal. docs/url-rules.md has the rules."""

import reprlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from urlseen.api.limits import MAX_URL_BYTES
from urlseen.urls.rules import aggressive, standard
from urlseen.urls.rules.params import DroppedParams
from urlseen.urls.texts import Texts
from urlseen_bloom import kernel
from urlseen_bloom.errors import InvalidInput, TooLarge

if TYPE_CHECKING:
    from urlseen.urls.rules import _plain as plain
else:
    plain = kernel.load("urlseen.urls.rules._plain", "urlseen.urls.rules.plain_twin")

__all__ = ["OPAQUE", "PROFILES", "RULES_VERSION", "UrlRules"]

RULES_VERSION = 1
PROFILES = ("standard", "aggressive", "none")


class UrlRules:
    """A profile, and the names of query parameters to drop."""

    def __init__(self, profile: str = "standard", drop_params: Sequence[str] = ()) -> None:
        if profile not in PROFILES:
            raise InvalidInput(f"Unknown rules {reprlib.repr(profile)}: use one of {', '.join(PROFILES)}.")
        self._dropped = DroppedParams(drop_params)
        self.profile = profile
        self.drop_params = self._dropped.patterns
        if profile == "none" and self.drop_params:
            raise InvalidInput('The rules "none" do not parse URLs: use drop_params with "standard".')
        self._plain_settings = (
            PROFILES.index(profile),
            self._dropped.packed,
            aggressive.TRACKING.packed,
            MAX_URL_BYTES,
        )

    def keys(self, urls: Sequence[str]) -> tuple[list[str], dict[int, InvalidInput]]:
        """Return the keys of the valid URLs in order, and the errors of the others by index."""
        keys, doubtful = plain.keys(urls, *self._plain_settings)
        errors: dict[int, InvalidInput] = {}
        for index in doubtful:
            try:
                keys[index] = self.parsed_key(keys[index])
            except InvalidInput as error:
                # A traceback would tie this frame, and so the whole batch, into a cycle.
                errors[index] = error.with_traceback(None)
        if errors:
            keys = [key for index, key in enumerate(keys) if index not in errors]
        return keys, errors

    def keys_within(self, urls: Texts) -> tuple[Texts, dict[int, InvalidInput]]:
        """Answer as `keys` does, making no string for a plain URL."""
        text, spans, doubtful = plain.keys_within(urls.text, urls.spans, *self._plain_settings)
        if not doubtful:
            return Texts(text, spans), {}
        parsed, errors = self.keys([urls[index] for index in doubtful])
        errors = {doubtful[place]: error for place, error in errors.items()}
        keys = Texts(text, spans).replaced([index for index in doubtful if index not in errors], parsed)
        return keys.without(errors), errors

    def key(self, url: str) -> str:
        """Return the key of one URL, or raise InvalidInput."""
        keys, errors = self.keys([url])
        if errors:
            raise errors[0]
        return keys[0]

    def parsed_key(self, url: str) -> str:
        """Return the key by way of the full parser. This defines the rules; the C code is a shortcut."""
        _check_text(url)
        if self.profile == "none":
            return url
        make_key = aggressive.key if self.profile == "aggressive" else standard.key
        return make_key(url, self._dropped)


def _check_text(url: object) -> None:
    if not isinstance(url, str):
        raise InvalidInput(f"A URL or key must be a string, not {type(url).__name__}.", "invalid_url")
    try:
        size = len(url.encode())
    except UnicodeEncodeError:
        message = f"{standard.quoted(url)} is not valid Unicode: it holds a lone surrogate."
        raise InvalidInput(message, "invalid_url") from None
    if not size:
        raise InvalidInput("A URL or key cannot be empty.", "invalid_url")
    if size > MAX_URL_BYTES:
        raise TooLarge(f"{standard.quoted(url)} has {size:,} bytes; the limit is {MAX_URL_BYTES:,}.")


OPAQUE = UrlRules("none")
