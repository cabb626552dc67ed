"""Keeps users' text from running as a formula in the CSV files that we write."""

import re

_FORMULA_STARTS = ("=", "+", "-", "@")
_SIGNED_NUMBER = re.compile(r"[+-][0-9]+(\.[0-9]+)?")


def as_text(cell: str) -> str:
    """Return `cell` with an apostrophe before it if a spreadsheet would take it for a formula.

    For files that we compose. A copy of the user's own rows keeps its values as they were.
    """
    if cell.lstrip().startswith(_FORMULA_STARTS) and not _SIGNED_NUMBER.fullmatch(cell):
        return "'" + cell
    return cell
