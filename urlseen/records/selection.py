"""Which columns are compared: those that the user names, less the ones that only number the rows."""

import re
from collections.abc import Sequence

from urlseen.records.columns import is_label, name_words
from urlseen.records.sheet import name_key
from urlseen.records.text import as_string
from urlseen_bloom.errors import InvalidInput

# Names that mean "which row", and those that may: a tax_id can also tell who is meant.
_ROW_ID_NAME = re.compile(
    r"((row|rec|record|unique|source|item|page) ?)?(id|uuid|guid|url|link)"
    r"|row|index|key|(unnamed \d+)?|序号|链接"
)
_OTHER_ID_NAME = re.compile(r".* (id|uuid|url|link)|no|n|编号")
_SERIAL = re.compile(r"(\D{0,20})(\d{1,18})")
_OPAQUE = re.compile(r"https?://\S+|[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
# A shorter run of consecutive numbers may be the houses of a street.
_LEAST_SERIAL_ROWS = 20
_MOST_USES_OF_AN_ID = 3


def find_columns(names: Sequence[str], wanted: Sequence[str], option: str) -> list[str]:
    """Return the table's own spelling of each wanted name; letter case and outer spaces do not count."""
    if isinstance(wanted, str):
        raise InvalidInput(f"Give {option} as a list of names, such as [{wanted!r}].")
    spellings = {name_key(name): name for name in names}
    for name in wanted:
        if name_key(str(name)) not in spellings:
            listed = ", ".join(map(repr, names[:40])) + (", …" if len(names) > 40 else "")
            raise InvalidInput(f"There is no column {name!r} (named in {option}). The columns are {listed}.")
    return [name if name in names else spellings[name_key(str(name))] for name in wanted]


def is_row_id_name(name: str) -> bool:
    return _ROW_ID_NAME.fullmatch(name_words(name)) is not None


def holds_row_ids(name: str, cells: Sequence[object]) -> bool:
    """Tell whether a column gives each row a value of its own that says nothing about the thing itself."""
    if len(cells) < 2 or is_label(name):
        return False
    if is_row_id_name(name):
        # Ids repeat where a page was scraped twice, or where files were joined.
        ids = {as_string(cell).strip() for cell in cells}
        return len(ids) > max(len(cells) // _MOST_USES_OF_AN_ID, 1) and not any(" " in id for id in ids)
    if not _all_differ(cells[:1000]) or not _all_differ(cells):
        return False
    texts = [as_string(cell).strip() for cell in cells]
    if all(map(_OPAQUE.fullmatch, texts)):
        return True
    if _OTHER_ID_NAME.fullmatch(name_words(name)):
        return not any(" " in text for text in texts)
    serials = [serial for text in texts if (serial := _SERIAL.fullmatch(text))]
    if len(serials) < max(len(texts), _LEAST_SERIAL_ROWS) or len({serial[1] for serial in serials}) > 1:
        return False
    numbers = [int(serial[2]) for serial in serials]
    return " " not in serials[0][1] and max(numbers) - min(numbers) < 2 * len(numbers)


def _all_differ(cells: Sequence[object]) -> bool:
    return len(set(map(as_string, cells))) == len(cells)
