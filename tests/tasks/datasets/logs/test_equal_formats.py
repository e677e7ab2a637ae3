import random
from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.logs.files import WRITERS, Chat, Turn
from memhorizon.tasks.datasets.history import Conversation, Message
from memhorizon.tasks.datasets.logs import read_logs

TEXTS = [
    "ok",
    "yes",
    "hi",
    'She said "no", twice;\nthen left',
    "Grüße 🙂",
    "[1] is a note",
    "<b>",
    "NaN",
    "007",
]
FORMATS = [
    "csv",
    "parquet",
    "json messages",
    "chat",
    "chat",
    "sharegpt",
    "chatgpt",
    "opentelemetry",
    "mlflow",
]


def make_chats(users):
    """Texts repeat, and either side may speak twice in a row, which tests how requests are joined."""
    rng, chats = random.Random(1000), []
    for number in range(60):
        start = datetime(2026, 3, 1, tzinfo=UTC) + timedelta(hours=number)
        turns = [
            Turn(rng.choice(["user", "assistant"]), rng.choice(TEXTS), start + timedelta(seconds=7 * index))
            for index in range(rng.randint(1, 9))
        ]
        turns.append(Turn("user", f"bye {number}", start + timedelta(minutes=5)))
        chats.append(Chat(f"c{number}", rng.choice(users), turns))
    return chats


def as_conversation(chat):
    messages = tuple(Message(role, text, time=time.replace(tzinfo=None)) for role, text, time in chat.turns)
    return Conversation(messages[0].time, messages)


@pytest.mark.parametrize("users", [["ana", "bo", "17"], [None]])
@pytest.mark.parametrize(("name", "expected_format"), list(zip(WRITERS, FORMATS, strict=True)))
def test_each_format_gives_the_conversations_that_were_written(tmp_path, name, expected_format, users):
    chats = make_chats(users)
    WRITERS["chats.csv"](tmp_path / "reference", chats)
    WRITERS[name](tmp_path / name, random.Random(1001).sample(chats, len(chats)))
    logs = read_logs(tmp_path / name)

    groups = [[chat for chat in chats if chat.user == user] for user in users if user] or [[c] for c in chats]
    expected = {(group[0].user, tuple(map(as_conversation, group))) for group in groups}
    assert {(history.user, history.conversations) for history in logs.histories} == expected
    assert list(logs.histories) == list(read_logs(tmp_path / "reference").histories)
    assert logs.format == expected_format and not logs.bad_rows


@pytest.mark.parametrize("name", ["rows.jsonl", "requests.jsonl", "mlflow.jsonl"])
def test_the_order_of_lines_does_not_matter(tmp_path, name):
    WRITERS[name](path := tmp_path / name, make_chats(["ana", "bo"]))
    expected, lines = list(read_logs(path).histories), path.read_text().splitlines(keepends=True)
    path.write_text("".join(random.Random(1002).sample(lines, len(lines))))
    assert list(read_logs(path).histories) == expected


def test_ids_are_distinct_and_name_nobody(read):
    logs = read("user,role,text\nana@example.com,user,Hi\nbo@example.com,user,Hi\n")
    first, second = logs.histories[:]
    assert second.id == f"{first.id}-2" and "ana" not in first.id
