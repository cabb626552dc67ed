import pytest
from click.testing import CliRunner

from tests.support.indexes import open_index  # noqa: F401
from urlseen.pages import PageIndex
from urlseen.stores.sqlite.index import SqliteIndex
from urlseen_service.cli.main import main


@pytest.fixture
def pages():
    return PageIndex(SqliteIndex(None))


@pytest.fixture
def command(tmp_path, monkeypatch, caplog):
    """Run `urlseen pages …` in this process, in a scratch folder, and return all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def invoke(*arguments, status=0):
        caplog.clear()
        result = CliRunner().invoke(main, ["pages", *arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output + caplog.text

    return invoke
