import json

import pytest

from memhorizon.tasks.datasets.logs import read_logs


@pytest.fixture
def read(tmp_path):
    """Reads a log that is given as text, as bytes, or as the records of JSON Lines."""

    def call(content, **columns):
        if isinstance(content, list):
            content = "".join(f"{json.dumps(record)}\n" for record in content)
        (tmp_path / "log").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_logs(tmp_path / "log", columns)

    return call


@pytest.fixture
def texts():
    """Lists a log's conversations, each as its user and its texts."""

    def call(logs):
        histories = sorted(
            logs.histories, key=lambda h: (h.user or "", [m.text for m in h.conversations[0].messages])
        )
        return [(h.user, [m.text for m in each.messages]) for h in histories for each in h.conversations]

    return call
