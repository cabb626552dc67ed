import pytest
from click.testing import CliRunner

from tests.support.indexes import open_index  # noqa: F401
from urlseen_service.cli.main import main


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Return a function that runs `urlseen records ARGUMENTS` in an empty folder, and gives its messages."""
    monkeypatch.chdir(tmp_path)

    def run(arguments, fails=False):
        result = CliRunner().invoke(main, ["records", *arguments.split()], catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        return result.output

    return run
