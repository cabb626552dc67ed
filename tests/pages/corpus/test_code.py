"""Copied code: renamed, in submissions, and beside starter code."""

import csv
import io
import random

import pytest

from tests.support.processes import run
from urlseen import InvalidInput, Page
from urlseen.pages import compare

SIGNS = ["+", "-", "*", "/", "%", "<<", "&", "|"]


def program(seed, prefix="v", end=""):
    """Return statements whose shape comes from the seed, and whose names from the prefix."""
    generator = random.Random(seed)

    def term():
        return generator.choice([f"{prefix}{generator.randrange(9)}", str(generator.randrange(1000))])

    return "".join(f"{prefix}{n} = {term()} {generator.choice(SIGNS)} {term()}{end}\n" for n in range(40))


def pairs(folder, files, *flags):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    result = run("pages", "passages", "class", "--code", *flags, cwd=folder)
    assert result.returncode == 0, result.stderr
    return [(x["id"], x["source_id"], float(x["share"])) for x in csv.DictReader(io.StringIO(result.stdout))]


@pytest.mark.parametrize(("ending", "end", "comment"), [("py", "", "#"), ("js", ";", "//"), ("rb", "", "#")])
def test_names_comments_and_line_ends_hide_no_copy_and_passages_point_into_the_text(ending, end, comment):
    original = program(1, end=end)
    copy = f"{comment} Mine, été\n{program(1, 'other', end)}".replace("\n", f"  {comment} so\r\n")
    pages = Page(f"copy.{ending}", copy), Page(f"original.{ending}", original)
    found = compare(*pages, code=True)
    [passage] = found.passages
    assert found.similarity == 1 and not compare(*pages).passages
    assert copy[passage.start :].startswith("other0 =") and copy[passage.end :] == f"  {comment} so\r\n"
    assert original[passage.source_start : passage.source_end] == original.strip()
    assert not compare(pages[0], Page(f"own.{ending}", program(2, end=end)), code=True).passages


def test_a_language_is_named_where_the_file_says_none():
    pages = Page("a", program(1)), Page("b", program(1, "w"))
    assert compare(*pages, language="python").similarity == 1
    with pytest.raises(InvalidInput, match="which language"):
        compare(*pages, code=True)
    with pytest.raises(InvalidInput, match="knows no language"):
        compare(*pages, language="elvish")


def test_a_submissions_own_files_and_starter_code_make_no_pair(tmp_path):
    files = {f"class/{who}/main.py": program(0, who) for who in ("ann", "bob", "cy")}
    files |= {"class/ann/a.py": program(1), "class/ann/again.py": program(1), "class/ann/notes.bin": "\0"}
    files |= {"class/bob/b.py": program(2), "class/cy/deep/c.py": program(2, "mine"), "given.py": program(0)}
    assert ("ann/again.py", "ann/a.py", 1) in pairs(tmp_path, files)
    assert len(pairs(tmp_path, files, "--submissions")) == 3
    [(copier, source, share)] = pairs(tmp_path, files, "--submissions", "--starter", "given.py")
    assert (copier, source) == ("cy", "bob") and share > 0.9
    lines = run(
        "pages", "compare", "class/cy", "class/bob", "--code", "--starter", "given.py", cwd=tmp_path
    ).stdout
    assert "A deep/c.py lines 1-40 = B b.py lines 1-40" in lines
