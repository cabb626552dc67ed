import gzip
import json
import subprocess

import openpyxl
import pytest

from tests.support.processes import URLSEEN, run
from urlseen import InvalidInput
from urlseen.files.opening import Reading
from urlseen.files.seeds import read_seeds

A, B = "https://example.org/a", "https://example.org/b?size=1,2"
CSV = f'url,title\n{A},"One, two"\n"{B}","Two\nlines"\n,none\n'


def read_urls(*paths, column):
    batches = (seeds for path in paths for seeds in read_seeds(path, Reading(column=column)))
    return [url for seeds in batches for url in seeds.urls if url]


@pytest.mark.parametrize(
    "saved",
    [
        CSV.encode(),
        gzip.compress(CSV.encode(), mtime=0),
        b"\xef\xbb\xbf" + CSV.replace("\n", "\r\n").encode(),
        f"Export, May\n\nsep=;\nstatus; URL \n200;{A}\n;\n200; {B};\n".encode(),
        f"title\turl\ncaf\xe9\t{A}\nshort\n\t{B}".encode("cp1252"),
        f"url\n{A}\n{B}\n".encode(),
        "\n".join(map(json.dumps, [{"title": "none"}, {"url": A}, {"url": None}, {"URL": B}])).encode(),
    ],
    ids=["clean", "gzip", "windows", "title and semicolons", "tabs", "one column", "json lines"],
)
def test_a_column_gives_the_same_urls_however_the_table_was_saved(tmp_path, saved):
    (tmp_path / "table").write_bytes(saved)
    assert list(read_urls(*[str(tmp_path / "table")] * 2, column="url")) == [A, B, A, B]


def test_a_workbook_has_columns_too(tmp_path):
    book = openpyxl.Workbook()
    for row in (["n", "Link"], [1, A], [2, None], [3, B]):
        book.active.append(row)
    book.save(tmp_path / "table.xlsx")
    assert list(read_urls(str(tmp_path / "table.xlsx"), column="link")) == [A, B]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (f"link;title\n{A};One\n", "no column 'url'; its columns are 'link', 'title'"),
        ('{"link": 1}\n', "its columns are 'link'"),
        (f"url,title\n{A},One\n{B},Two\n", "Line 3 has 3 cells, and the table 2"),
        (f'url,title\n{A},"One\n', "line 2 .*quotes"),
        ("url,URL\n", "several columns named"),
        ('{"url": 1}\n[]\n', "Line 2 is not a JSON object"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(tmp_path, saved, cause):
    (tmp_path / "table").write_text(saved)
    with pytest.raises(InvalidInput, match=cause):
        list(read_urls(str(tmp_path / "table"), column="url"))


def test_new_answers_each_row_as_it_arrives_and_counts_the_lines_of_the_file(tmp_path):
    assert run("new", "--store", "memory", input=CSV).stdout.split() == [A, B]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [*URLSEEN, "new", "--column", "url", "--store", "memory"]
    with subprocess.Popen(command, text=True, **pipes) as new:
        new.stdin.write(CSV)
        new.stdin.flush()
        assert [new.stdout.readline(), new.stdout.readline()] == [f"{A}\n", f"{B}\n"]
        printed, said = new.communicate(f"{A},again\nnonsense,x\n")
    assert (printed, said.partition(" ")[0]) == ("", "-:7:")
