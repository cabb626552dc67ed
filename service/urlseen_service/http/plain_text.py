"""A `text/plain` body: a URL a line. Each line gets an answer, so a body in another form is refused whole."""

import io
import re

from urlseen import InvalidInput, TooLarge
from urlseen.api import limits
from urlseen.files.opening import Reading, as_text, is_binary, with_line_feeds
from urlseen.files.seeds import lists, separators
from urlseen.files.seeds.lines import Lines

# The filter may have the rules `none`, under which all of a line is its key.
_READING = Reading(whole_lines=True)
_JSON = re.compile(rb'\s*[{\[]\s*"')
# A URL holds another as a parameter, or after the time of an archive's capture.
_SECOND_URL = re.compile(rb"(?<![=?])(?<!\d{4}/)(?<!\d\d[a-z]{2}_/)https?://", re.I)
_SAMPLE_LINES = 5


def parse(raw: bytes) -> list[str]:
    """Return the lines that are neither blank nor the header."""
    text = with_line_feeds(as_text(io.BufferedReader(io.BytesIO(raw))).utf8.read())
    if len(text) > limits.MAX_BODY_VALUES and text.count(b"\n") > limits.MAX_BODY_VALUES:
        raise TooLarge(
            f"a body may have {limits.MAX_BODY_VALUES:,} lines, and {limits.MAX_BATCH:,} URLs; split it"
        )
    if is_binary(text):
        raise InvalidInput("the body is neither UTF-8, nor UTF-16 with a byte-order mark")
    if _JSON.match(text):
        raise InvalidInput("the body is JSON; send it with Content-Type: application/json")
    if b"\n" not in text and _SECOND_URL.search(text.strip(b' \t"'), 1, 2 * limits.MAX_URL_BYTES):
        raise InvalidInput(
            "the body has several URLs and no line end; send it with curl's --data-binary, as -d drops them"
        )
    lines = Lines(iter([text]), _READING)
    sample = [line[: limits.MAX_URL_BYTES] for line in lines.sample[:_SAMPLE_LINES]]
    if separators.weigh(sample, _READING)[0] >= separators.Evidence.SHAPE:
        raise InvalidInput("the body is a table of several columns; give its column of URLs alone")
    return [url for seeds in lists.from_lines(lines, _READING) for url in filter(str.strip, seeds.urls)]
