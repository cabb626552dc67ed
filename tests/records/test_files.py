"""The commands, on files as people save them."""

import datetime
import decimal
import os
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from tests.records.tables import (
    ABBREVIATED,
    FORMATS,
    HEADER,
    KEPT,
    LABELS,
    SHOPS,
    clusters,
    delimited,
    load,
    save,
)
from tests.support.processes import run

PLAIN = delimited([HEADER, *SHOPS])


def with_dates(form):
    rows = [[*row[:4], row[4] and f"{datetime.date.fromisoformat(row[4]):{form}}"] for row in SHOPS]
    return delimited([HEADER, *rows])


@pytest.mark.parametrize("target", FORMATS)
@pytest.mark.parametrize("source", FORMATS)
def test_every_format_to_every_other(command, source, target):
    save(f"in.{source}")
    told = command(f"dedupe in.{source} --output out.{target} --clusters clusters.csv")
    assert "7 rows: 5 kept, 2 duplicates" in told
    assert clusters() == LABELS
    assert load(f"out.{target}") == [HEADER, *(SHOPS[row] for row in KEPT)]


SAVED = {
    "semicolons": delimited([HEADER, *SHOPS], ";"),
    "tabs": delimited([HEADER, *SHOPS], "\t"),
    "bars": delimited([HEADER, *SHOPS], "|"),
    "a hint for Excel": "sep=;\n" + delimited([HEADER, *SHOPS], ";"),
    "BOM and CRLF": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "capitals": PLAIN.upper(),
    "day first": with_dates("%d/%m/%Y"),
    "month first": with_dates("%m/%d/%y"),
    "named months": with_dates("%B %d, %Y"),
    "empty rows": "\n" + PLAIN.replace("\n", "\n\n,,,,\n"),
    "a title": "Shops of Port Ellery\n\n" + PLAIN,
    "a padded title": "Shops,,,,\nExported,2024-05-01,,,\n,,,,\n" + PLAIN,
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "spaces after commas": PLAIN.replace(",", ", "),
}


@pytest.mark.parametrize("way", SAVED)
def test_another_way_to_save_gives_the_same_clusters(command, way):
    Path("in.csv").write_bytes(SAVED[way].encode())
    command("dedupe in.csv --clusters clusters.csv")
    assert clusters() == LABELS


@pytest.mark.parametrize(
    ("content", "message", "flags"),
    [
        (PLAIN.encode("cp1252"), "Line 2 is not utf-8", "--encoding cp1252"),
        (PLAIN.encode("utf-16-le"), "Line ", "--encoding utf-16-le"),
        (PLAIN.replace("3344,\n", "3344\n").encode(), "Line 4 has 4 cells", "--pad-rows"),
        (PLAIN.replace("07-14", "07-14,closed").encode(), "Line 5 has 6 cells", "--pad-rows"),
        (b"a,b,c,d\n" + PLAIN.encode(), "Line 2 has 5 cells", "--header-line 2"),
    ],
    ids=["cp1252", "utf-16", "short row", "long row", "wide title"],
)
def test_a_bad_file_is_reported_with_its_line_and_the_flag_that_helps(command, content, message, flags):
    Path("in.csv").write_bytes(content)
    told = command("dedupe in.csv --clusters clusters.csv", fails=True)
    assert message in told and flags.split()[0] in told
    assert os.listdir() == ["in.csv"]
    command(f"dedupe in.csv --clusters clusters.csv {flags}")
    assert clusters() == LABELS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.csv", 'a,b\n1,2\n"open,3\n4,5\n', "line 3"),
        ("in.jsonl", '{"a": 1}\n\n{"a": \n', "Line 3"),
        ("in.jsonl", '{"a": ' + "[" * 5000 + "]" * 5000 + "}", "Line 1"),
        ("in.jsonl", '{"a": 1}\n{"a": ' + '{"b":' * 700 + "1" + "}" * 701, "Line 2: A value is nested"),
        ("in.json", '{"a": 1}\n{"a": 2}\n', ".jsonl"),
        ("in.json", "[1]", "Item 0"),
        ("in.xlsx", "a,b", "not a readable xlsx"),
        ("in.parquet", "a,b", "not a readable Parquet"),
        ("in.xls", "", "not supported"),
    ],
    ids=lambda value: value[:12],
)
def test_a_damaged_file_is_named(command, name, content, message):
    Path(name).write_text(content)
    told = command(f"dedupe {name}", fails=True)
    assert name in told and message in told


@pytest.mark.parametrize("content", ["", "name,town\n"])
def test_a_table_with_no_rows(command, content):
    Path("in.csv").write_text(content)
    command("dedupe in.csv --output out.csv --clusters clusters.csv --report report.html")
    assert Path("out.csv").read_text() == content and clusters() == []


def test_csv_keeps_its_values_separator_encoding_and_line_ends(command):
    rows = [["code", "code", ""], ["007", "12345678901234567890", " =1+1 "], ["1e5", "1/2/03", 'a\n"é";\rc']]
    for encoding, flags in ("utf-8-sig", ""), ("cp1252", "--encoding cp1252"):
        content = delimited(rows, ";", "\r\n").encode(encoding)
        Path("in.csv").write_bytes(content)
        command(f"dedupe in.csv --output out.csv {flags}")
        assert Path("out.csv").read_bytes() == content


def test_json_keeps_its_text(command):
    content = '{"n": 123456789012345678901234, "x": 0.10000000000000000001, "in": {"a": [1.0]}}\n{"b":null}\n'
    Path("in.jsonl").write_text(content)
    command("dedupe in.jsonl --output out.jsonl")
    assert Path("out.jsonl").read_text() == content
    for target in ("csv", "xlsx"):
        command(f"dedupe in.jsonl --output out.{target}")
        assert load(f"out.{target}")[1][:2] == ["123456789012345678901234", "0.10000000000000000001"]


def test_parquet_keeps_its_types(command):
    columns = {
        "big": pyarrow.array([2**64 - 1, None], pyarrow.uint64()),
        "exact": [decimal.Decimal("1.10"), decimal.Decimal("22.00")],
        "when": pyarrow.array([1, 1_700_000_000_123_456_789], pyarrow.timestamp("ns", "UTC")),
        "tags": [["a"], []],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), "in.parquet")
    command("dedupe in.parquet --output out.parquet")
    assert pyarrow.parquet.read_table("out.parquet") == pyarrow.parquet.read_table("in.parquet")


def test_a_workbook_keeps_its_types_and_formats(command):
    book = openpyxl.Workbook()
    page = book.create_sheet("Shops")
    row = [1234, datetime.datetime(2019, 3, 25), "007", "=A3*2"]
    for line in (["Shops of Port Ellery"], ["postcode", "opened", "code", "double"], row):
        page.append(line)
    page["A3"].number_format = "00000"
    book.save("in.xlsx")
    told = command("dedupe in.xlsx --output out.xlsx")
    assert "'Shops'" in told and "line 2" in told
    cells = openpyxl.load_workbook("out.xlsx").active[2]
    assert [cell.value for cell in cells] == row
    assert (cells[0].number_format, cells[3].data_type) == ("00000", "s")
    command("dedupe in.xlsx --output out.csv")
    assert load("out.csv")[1][:3] == ["01234", "2019-03-25", "007"]
    assert "The sheets are 'Sheet', 'Shops'" in command("dedupe in.xlsx --sheet other", fails=True)


@pytest.mark.parametrize("flag", ["--output", "--clusters", "--report"])
def test_the_input_is_never_overwritten(command, flag):
    save("in.csv")
    os.symlink("in.csv", "soft.csv")
    os.link("in.csv", "hard.csv")
    for name in ("in.csv", "./in.csv", "soft.csv", "hard.csv"):
        assert "also an input" in command(f"dedupe in.csv {flag} {name}", fails=True)
    assert "no folder" in command(f"dedupe in.csv {flag} missing/out.csv", fails=True)
    assert load("in.csv") == [HEADER, *SHOPS]


def test_links_are_written_side_by_side_and_formulas_stay_text(command):
    save("left.csv", [[*SHOPS[row], "=cmd()"] for row in (0, 1, 3)], [*HEADER, "remark"])
    save("right.xlsx", [SHOPS[row] for row in (5, 4, 2)], [name.title() for name in HEADER])
    assert "'remark': only one table has it" in command("link left.csv right.xlsx --output links.csv")
    header, *links = load("links.csv")
    assert header[:4] == ["left_row", "right_row", "score", "left_name"]
    assert [link[:2] for link in links] == [["0", "2"], ["1", "1"]]
    assert links[0][3:] == [*SHOPS[0], "'=cmd()", *SHOPS[2], "2", "4"]


def test_the_real_command_with_every_choice(tmp_path):
    save(tmp_path / "in.csv", [[n, *row] for n, row in enumerate(ABBREVIATED)], ["id", *HEADER])
    flags = "--method iwm --threshold 0.7 --ignore opened --rank phone,name --rank name --clusters c.csv"
    flags += " --merge likely"
    result = run("records", "dedupe", "in.csv", *flags.split(), cwd=tmp_path)
    assert "'id': it holds row ids" in result.stderr and "threshold 0.7" in result.stderr
    # As published, it does not see through the swapped words of "Hardware, Okafor".
    assert clusters(tmp_path / "c.csv") == [0, 1, 0, 2, 3, 4, 5]


@pytest.mark.parametrize("name", ["in.jsonl", "in.json"])
def test_nan_in_json_is_a_missing_value(command, name):
    rows = [[row[0] + ' "NaN" Infinity', *row[1:4], row[4] or float("nan")] for row in SHOPS]
    save(name, [*rows, ["Far Away", "", "", float("nan"), float("-inf")]])
    command(f"dedupe {name} --clusters clusters.csv --output out.jsonl")
    assert clusters() == [*LABELS, 5]
    kept = load("out.jsonl")
    assert kept[1] == rows[0] and kept[-1][3:] == [None, float("-inf")]


def test_control_characters_survive_a_workbook(command):
    rows = [[row[0], f"{row[1]}\r\nUpper\x0bfloor", *row[2:]] for row in SHOPS]
    save("in.csv", rows)
    command("dedupe in.csv --output out.xlsx")
    assert load("out.xlsx")[1][1] == "12 Harbour Street_x000D_\nUpper_x000B_floor"
    command("dedupe out.xlsx --output out.csv")
    assert load("out.csv")[1:] == [rows[row] for row in KEPT]


def test_parquet_keeps_a_type_that_arrow_cannot_pick_rows_of(command):
    schema = pyarrow.schema([(name, pyarrow.string_view()) for name in HEADER])
    pyarrow.parquet.write_table(
        pyarrow.table(list(map(list, zip(*SHOPS, strict=True))), schema=schema), "in.parquet"
    )
    command("dedupe in.parquet --output out.parquet")
    assert load("out.parquet") == [HEADER, *(SHOPS[row] for row in KEPT)]
    assert pyarrow.parquet.read_schema("out.parquet") == schema
