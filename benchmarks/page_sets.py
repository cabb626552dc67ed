"""The public sets of pages, as the page benchmarks read them."""

import gzip
import json

from benchmarks.harness import data_folder
from urlseen.pages import extract_text


def rows(name: str) -> list[dict]:
    with gzip.open(data_folder() / f"pages/{name}.jsonl.gz") as lines:
        return [json.loads(line) for line in lines]


def texts(name: str) -> list[str]:
    return [row.get("text") or extract_text(row["html"]) for row in rows(name)]
