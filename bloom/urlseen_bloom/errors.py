"""Every failure that a user can act on. A message is one line that names the cause and the fix."""


class UrlseenError(Exception):
    """The base of urlseen's errors. `code` is the same word that the HTTP service answers with."""

    code = "error"

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        if code is not None:
            self.code = code


class InvalidInput(UrlseenError, ValueError):
    """A URL, setting, request or file that cannot be used as given."""

    code = "invalid_input"


class TooLarge(InvalidInput):
    """Input past a stated limit."""

    code = "too_large"


class Conflict(UrlseenError):
    """The request contradicts what is stored."""

    code = "conflict"


class UnknownFilter(UrlseenError, LookupError):
    """No filter has this name, or the one that was opened has been deleted or replaced."""

    code = "unknown_filter"


class FilterFull(UrlseenError):
    """There is no room for new keys. Nothing was recorded."""

    code = "filter_full"


class Unavailable(UrlseenError):
    """The store or server cannot serve now; the same call may work later."""

    code = "unavailable"


class DataLost(UrlseenError):
    """Stored data is missing, damaged or unreadable, and an operator must choose how to go on."""

    code = "data_lost"

    @classmethod
    def newer(cls, what: str, version: int, known: int) -> "DataLost":
        return cls(f"{what} has format version {version} and this urlseen reads {known}; use a newer urlseen")
