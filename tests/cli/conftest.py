import pytest

from gpugauss import _cli as cli


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command line in an empty folder. Return its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        return cli.run(
            [word for each in arguments for word in each.split(" ")]
        ), *capsys.readouterr()

    return command


@pytest.fixture
def refused(run):
    """Run a command line that must end with one line of error, and return that."""

    def command(line):
        status, output, errors = run(line)
        assert (status, output, errors.count("\n")) == (2, "", 1), errors
        return errors

    return command
