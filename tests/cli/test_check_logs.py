import json

import pytest

MESSAGE = {"role": "user", "content": "Hi"}


def test_check_reports_the_lengths_of_a_logs_histories(command, tmp_path):
    rows = [("ana", 1, 2, 4000), ("ana", 2, 5, 1000), ("bo", 3, 3, 1200), ("cy", 4, 4, 10)]
    lines = [f"{user},{chat},2026-03-0{day},user,{'x' * size}\n" for user, chat, day, size in rows]
    (tmp_path / "chats.csv").write_text("client,chat,time,role,said\n" + "".join(lines))
    arguments = ("check", "chats.csv", "--column", "text=said", "--column", "user=client")

    report = json.loads(command(*arguments, "--json")[1])
    assert [report[key] for key in ("format", "turns", "conversations", "histories", "users")] == [
        "csv",
        4,
        4,
        3,
        3,
    ]
    assert (report["earliest"], report["latest"]) == ("2026-03-02T00:00", "2026-03-05T00:00")
    assert list(report["estimated_tokens_in_a_history"].values()) == [3, 300, 1250, 1250, 1250]
    assert report["histories_reaching"] == {"256": 2, "512": 1, "1024": 1, "2048": 0}
    assert "1  1,024 tokens" in command(*arguments)[1]
    code, _, message = command("check", "chats.csv")
    assert code == 2 and "--column text=NAME" in message


def test_check_lists_every_bad_row(command, tmp_path):
    (tmp_path / "chats.csv").write_text("role,text\n" + "user,Hi\n" * 2000 + ",Hi\n" * 12)
    code, output, _ = command("check", "chats.csv")
    assert code == 0 and "  line 2013: role: it is blank" in output


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"messages": [MESSAGE], "tools": [{"type": "function"}]}, "chat"),
        ({"conversation": [MESSAGE]}, "chat"),
        ({"id": "a", "conversations": [MESSAGE]}, "sharegpt"),
        ({"id": "a", "conversations": [MESSAGE], "questions": []}, "conversations"),
        (MESSAGE, "json messages"),
    ],
)
def test_logs_are_told_from_other_files(command, tmp_path, record, expected):
    (tmp_path / "file").write_text(json.dumps(record))
    assert json.loads(command("check", "file", "--json")[1])["format"] == expected


def test_own_conversations_that_lack_their_questions_are_not_taken_for_a_log(command, tmp_path):
    (tmp_path / "file").write_text(json.dumps({"id": "a", "conversations": [{"messages": [MESSAGE]}]}))
    assert "questions: it is missing" in command("check", "file")[2]
