import json

import click
import pytest

from tests.support.processes import run
from tests.support.urls import urls
from urlseen import Filter
from urlseen_service.cli.main import main


@pytest.mark.parametrize("capacity", ["1000000", "1,000,000", "1_000_000", "1e6", "1M"])
def test_size_is_what_a_filter_takes(capacity):
    with Filter(capacity=10**6, error_rate=1e-3) as seen:
        expected = seen.stats().size_bytes
    assert (
        json.loads(run("size", "--capacity", capacity, "--error-rate", "1e-3", "--json").stdout)["size_bytes"]
        == expected
    )


def test_an_ambiguous_number_is_refused():
    assert "not a whole number" in run("size", "--capacity", "10.000").stderr


def test_an_operator_finds_and_cuts_a_trap(tmp_path):
    with Filter(tmp_path / "urlseen-data", capacity=100) as seen:
        seen.enqueue(["https://a.example/\x1b[2J"])
        seen.queue.release([seen.queue.claim().claims[0].id], fail=True, error="two\nlines")
        seen.enqueue(urls(5, host="trap.example"))

    def queue(*arguments):
        return run("queue", *arguments, cwd=tmp_path).stdout

    assert queue("list", "--by-host") == "5\ttrap.example\n1\ta.example\n"
    assert queue("list", "--state", "failed") == "failed\t1\thttps://a.example/\\x1b[2J\ttwo\\nlines\n"
    assert queue("drop", "--host", "trap.example") == "dropped 5 URLs\n"
    assert queue("retry") == "1 URLs are pending again\n"
    assert json.loads(queue("list", "--json"))["state"] == "pending"


def commands(group):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield command
        if isinstance(command, click.Group):
            yield from commands(command)


def test_every_command_and_flag_explains_itself():
    for command in commands(main):
        assert command.help, command.name
        assert all(option.help for option in command.params if isinstance(option, click.Option)), command.name


def test_every_serve_flag_is_an_environment_variable():
    for option in main.get_command(None, "serve").params:
        assert option.envvar == "URLSEEN_" + option.opts[0][2:].replace("-", "_").upper()
