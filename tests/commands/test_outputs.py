import os

import pytest

from tests.support.processes import run
from urlseen_bloom.files import atomic_file


def write(path):
    with atomic_file(path) as file:
        file.write(b"new\n")


@pytest.mark.parametrize("exists", [True, False])
def test_links_stay_and_the_file_behind_them_is_written_whole(tmp_path, exists):
    (tmp_path / "far").mkdir()
    target, near, link = tmp_path / "far/target", tmp_path / "far/near", tmp_path / "link"
    near.symlink_to("target")
    link.symlink_to("far/near")
    if exists:
        target.write_text("old\n")
        with pytest.raises(KeyError), atomic_file(link) as file:
            file.write(b"half")
            raise KeyError
        assert target.read_text() == "old\n"
    write(link)
    assert (link.is_symlink(), near.is_symlink(), target.read_text()) == (True, True, "new\n")
    assert sorted(os.listdir(tmp_path / "far")) == ["near", "target"]


def test_a_pipe_behind_a_link_is_written_to(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(tmp_path / "link")
        assert (reader.read(), (tmp_path / "link").is_fifo()) == (b"new\n", True)


def test_a_link_to_an_open_descriptor_adds_to_its_file(tmp_path):
    with (tmp_path / "log").open("wb", buffering=0) as log:
        (tmp_path / "link").symlink_to(f"/dev/fd/{log.fileno()}")
        log.write(b"before\n")
        write(tmp_path / "link")
        log.write(b"after\n")
    assert (tmp_path / "log").read_text() == "before\nnew\nafter\n"


def test_a_loop_of_links_is_an_error(tmp_path):
    (tmp_path / "link").symlink_to("link")
    with pytest.raises(OSError, match="symbolic links"):
        write(tmp_path / "link")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["snapshot"], "out"),
        (["copy", "--replace", "urlseen-data"], "out.bloom"),
        (["records", "dedupe", "in.csv", "--output"], "out.csv"),
    ],
)
def test_commands_write_through_a_link(tmp_path, command, name):
    (tmp_path / "in.csv").write_text("name,city\nAda,Leeds\n")
    run("new", "--capacity", "1k", input="https://example.org/\n", cwd=tmp_path)
    (tmp_path / name).symlink_to(f"real-{name}")
    result = run(*command, name, cwd=tmp_path)
    assert (result.returncode, (tmp_path / name).is_symlink()) == (0, True), result.stderr
    assert (tmp_path / f"real-{name}").stat().st_size
