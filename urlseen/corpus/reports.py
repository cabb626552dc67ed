"""Reports: one HTML page, and beside it a folder with the side-by-side view of each pair that it lists."""

import os
import re
from collections.abc import Sequence
from urllib.parse import quote

from urlseen.corpus import outputs
from urlseen.corpus.inputs import Input
from urlseen.corpus.places import Place
from urlseen.reports import render
from urlseen_bloom.errors import InvalidInput


class Views:
    def __init__(self, page: Place) -> None:
        self.folder = page.parent / f"{os.path.splitext(page.name)[0]}-pairs"
        self._count = 0

    def clear(self) -> None:
        for name in self.folder.names():
            if re.fullmatch(r"pair-\d+\.html", name):
                (self.folder / name).remove()

    def add(self, view: bytes) -> str:
        """Write a view, and return its address as seen from the report."""
        self._count += 1
        name = f"pair-{self._count}.html"
        with (self.folder / name).create(sync=False) as file:
            file.write(view)
        return quote(os.fsencode(f"{self.folder.name}/{name}"))


def check(page: Place, inputs: Sequence[Input]) -> None:
    outputs.check_html(page)
    if page.is_stream():
        raise InvalidInput("A report has a folder beside it: name a file.")
    folder = Views(page).folder
    if any(given.place.holds(folder) or folder.holds(given.place) for given in inputs):
        raise InvalidInput(f"The report's folder {folder} would be part of the input: choose another name.")


def write(page: Place, template: str, **values: object) -> None:
    with page.create_named() as file:
        file.writelines(render(template, **values))
