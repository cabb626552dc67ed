"""A page from the bytes that hold it: a file, a response's body, or a line of JSON."""

import contextlib
import json
import re
from typing import IO, Any, NamedTuple

import msgspec
from w3lib.encoding import html_body_declared_encoding, html_to_unicode, http_content_type_encoding

from urlseen.api.matches import Page
from urlseen.pages.content import MAX_PAGE_CHARACTERS
from urlseen_bloom.errors import InvalidInput, TooLarge

MAX_PAGE_BYTES = 4 * MAX_PAGE_CHARACTERS
_HTML_SUFFIXES = (".html", ".htm", ".xhtml")
PAGE_SUFFIXES = (*_HTML_SUFFIXES, ".txt", ".text", ".md", ".rst")
_START_CHARACTERS = 1024
_CONTROLS = re.compile(r"[\0-\x08\x0e-\x1a]")
# A page may have a stray control character. The start of a binary file has many.
_MAX_CONTROLS = 8

_decode_row = msgspec.json.Decoder(dict[str, Any]).decode


class NoText(InvalidInput):
    """A row has neither of the fields that hold a page."""


class Fields(NamedTuple):
    """Where a row has each part of a page."""

    id: str = "id"
    text: str = "text"
    html: str = "html"


def decode_page(id: str, body: bytes, content_type: str) -> Page:
    """Decode as a browser would: by the byte order mark, the header, HTML's <meta> or the bytes."""
    if len(body) > MAX_PAGE_BYTES:
        raise TooLarge(f"The page is past the limit of {MAX_PAGE_CHARACTERS:,} characters.")
    is_html = "html" in content_type.lower()
    if not is_html and not http_content_type_encoding(content_type) and html_body_declared_encoding(body):
        # A <meta> in plain text is only quoted.
        content_type = "text/plain; charset=utf-8"
    _, text = html_to_unicode(content_type, body)
    if text.startswith("%PDF-") or len(_CONTROLS.findall(text, 0, _START_CHARACTERS)) > _MAX_CONTROLS:
        raise InvalidInput("The page is binary, as a PDF, a Word file or an archive is: extract its text.")
    return Page(id, html=text) if is_html else Page(id, text)


def read_file(file: IO[bytes], name: str) -> tuple[bytes, str]:
    """Return as much of a file as `decode_page` needs, and its content type."""
    body = file.read(MAX_PAGE_BYTES + 1)
    declared = body[:100].lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype html", b"<html"))
    return body, "text/html" if declared or name.lower().endswith(_HTML_SUFFIXES) else "text/plain"


def parse_line(line: bytes) -> dict[str, Any]:
    with contextlib.suppress(msgspec.DecodeError, ValueError, RecursionError):
        return _decode_row(line)
    try:
        # Unlike the quicker msgspec, this accepts the halves of emoji that scraped text is full of.
        row = json.loads(line)
    except json.JSONDecodeError as error:
        raise InvalidInput(
            f"The line is not one JSON object ({error.msg}: column {error.pos + 1})."
        ) from None
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"The line is not JSON in UTF-8: {error}.") from None
    if not isinstance(row, dict):
        raise InvalidInput("The line is not a JSON object; the file needs one object a line.")
    return row


def row_id(row: dict[str, Any], fields: Fields) -> str:
    """Return the row's id, or "" if it has none."""
    id = _field(row, fields.id)
    return "" if id is None else str(id)


def row_page(id: str, row: dict[str, Any], fields: Fields) -> Page:
    text = _field(row, fields.text)
    html = None if text and not is_named(fields.text, fields.html) else _field(row, fields.html)
    # `--text-field html` names markup, and comparing that as text would merge pages by their template.
    if isinstance(html, str):
        return Page(id, html=html)
    if isinstance(text, str):
        return Page(id, text)
    raise NoText(
        f"The row has no string in {fields.text!r} or {fields.html!r}; name one of its fields "
        f"({', '.join(map(repr, row)):.200}) with --text-field or --html-field."
    )


def is_named(key: str, name: str) -> bool:
    return key.strip().lower() == name.lower()


def _field(row: dict[str, Any], name: str) -> object:
    """A name with dots, such as metadata.id, may also lead into a nested object."""
    value = row[name] if name in row else next((row[key] for key in row if is_named(key, name)), None)
    if value is None and "." in name:
        outer, _, inner = name.partition(".")
        return _field(nested, inner) if isinstance(nested := _field(row, outer), dict) else None
    return value
