import sys

import pytest
import yaml

from memhorizon.cli.main import main


@pytest.fixture
def command(monkeypatch, capsys, tmp_path, suite):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    (tmp_path / "suite.yaml").write_text(yaml.safe_dump(suite))

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["memhorizon", *arguments])
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code, *capsys.readouterr()

    return call
