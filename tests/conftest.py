import os
import sys
import tempfile

import pytest
import yaml

from memhorizon.cli.main import main
from memhorizon.tasks.catalog import load_catalog
from tests import tiny

load_catalog()
# Prefect makes its folder when it is imported, which some tests do.
_prefect_home = tempfile.TemporaryDirectory()
os.environ["PREFECT_HOME"] = _prefect_home.name


@pytest.fixture(autouse=True, scope="session")
def _no_outside_services():
    with pytest.MonkeyPatch.context() as patch:
        for name in ("MEMHORIZON_HOME", "MEMHORIZON_WEBHOOK", "PREFECT_API_URL", "MLFLOW_TRACKING_URI"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("tiny-llama"))


@pytest.fixture(scope="session")
def embedder_folder(tmp_path_factory):
    return tiny.save_embedder(tmp_path_factory.mktemp("tiny-embedder"))


@pytest.fixture
def suite(model_folder):
    return {
        "model": str(model_folder),
        "budget": {"window": 64, "read_tokens": 24},
        "systems": ["sinks", "retrieval"],
        "benchmarks": [
            {"threeh": {"distances": [1, 2], "samples": 4, "spacing": 0.5, "length": 4, "timings": 3}}
        ],
    }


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
