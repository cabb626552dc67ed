"""A small table with known clusters, and ways to save it."""

import csv
import io
import itertools
import json
import random
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet

from benchmarks.records.tables import generate

HEADER = ["name", "address", "postcode", "phone", "opened"]
SHOPS = [
    ["Blue Heron Café", "12 Harbour Street", "01234", "555-201-3344", "2019-03-25"],
    ["Okafor Hardware", "301 Mill Road", "20500", "555-873-1200", "2004-11-02"],
    ["Blue Heron Cafe", "12 Harbuor Street", "01234", "555-201-3344", ""],
    ["Lindqvist Books", "7 Station Square", "73301", "555-440-9821", "1998-07-14"],
    ["Hardware, Okafor", "301 Mill Road.", "20500", "(555) 873 1200", "2004-11-02"],
    ["The Copper Kettle", "88 Orchard Lane", "94105", "555-662-0057", "2021-01-30"],
    ["Marsh End Pharmacy", "45 Quarry Way", "60614", "555-319-7765", "2012-05-09"],
]
# The same, with copies that are only likely.
ABBREVIATED = [
    [cell.replace("Harbuor Street", "Harbour St").replace("Road.", "Rd") for cell in row] for row in SHOPS
]
LABELS = [0, 1, 0, 2, 1, 3, 4]
KEPT = [0, 3, 4, 5, 6]
FORMATS = ["csv", "tsv", "jsonl", "json", "parquet", "xlsx"]


def dicts(rows=SHOPS, header=HEADER):
    return [dict(zip(header, row, strict=True)) for row in rows]


def delimited(rows, delimiter=",", line_end="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=line_end).writerows(rows)
    return text.getvalue()


def save(name, rows=SHOPS, header=HEADER):
    path, records = Path(name), dicts(rows, header)
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in (header, *rows):
            book.active.append(row)
        book.save(path)
    elif path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(records, indent=2))
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    else:
        path.write_text(delimited([header, *rows], "\t" if path.suffix == ".tsv" else ","), "utf-8")


def load(name):
    """Return the header and the rows of a file."""
    path = Path(name)
    if path.suffix == ".xlsx":
        rows = openpyxl.load_workbook(path).active.values
        return [["" if cell is None else cell for cell in row] for row in rows]
    if path.suffix in (".csv", ".tsv"):
        with path.open(newline="", encoding="utf-8") as file:
            return list(csv.reader(file, delimiter="\t" if path.suffix == ".tsv" else ","))
    if path.suffix == ".parquet":
        records = pyarrow.parquet.read_table(path).to_pylist()
    elif path.suffix == ".json":
        records = json.loads(path.read_bytes())
    else:
        records = [json.loads(line) for line in path.read_bytes().splitlines()]
    return [list(records[0]), *(list(record.values()) for record in records)]


def clusters(name="clusters.csv"):
    header, *rows = load(name)
    assert header == ["row", "cluster", "line", "likely_cluster", "sure_cluster"]
    assert [int(row[0]) for row in rows] == list(range(len(rows)))
    return [int(row[1]) for row in rows]


def variants():
    chance = random.Random(1)
    for product in generate("company_names", 12, 0).rows:
        about = " ".join("".join(chance.choices("aeioubdklmnrst", k=6)) for _ in range(25))
        for size, colour in itertools.product(["XS", "S", "M", "L", "XL"], ["Black", "Blue", "Gray"]):
            yield {"name": product[0], "size": size, "colour": colour, "price": 40, "about": about}
