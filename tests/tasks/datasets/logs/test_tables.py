import gzip
from datetime import datetime

import pytest

from memhorizon.core.errors import InputError
from memhorizon.core.tools import Call

CLEAN = """conversation_id,user_id,timestamp,role,content
1,ana,2026-03-14 09:30:00,user,"Hello, Zoë
and all"
1,ana,2026-03-14 09:31:00,assistant,Hi
2,ana,2026-03-02 08:00:00,user,Earlier
"""


def with_times(*times):
    old = ("2026-03-14 09:30:00", "2026-03-14 09:31:00", "2026-03-02 08:00:00")
    text = CLEAN
    for before, after in zip(old, times, strict=True):
        text = text.replace(before, after)
    return text


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("ë", "e\u0308"),
        CLEAN.replace(",user,", ",Customer,").replace(
            "ana,2026-03-14 09:31:00,assistant", "staff-4,2026-03-14 09:31:00,Agent"
        ),
        gzip.compress(CLEAN.encode()),
        CLEAN.replace(",", ";").replace("Hello;", "Hello,"),
        CLEAN.replace(",", "\t").replace("Hello\t", "Hello,"),
        "Support chats, March\n\n" + CLEAN + ",,,,\n\n",
        CLEAN.replace(
            "conversation_id,user_id,timestamp,role,content", "Thread ID, Customer ID,Sent At,Sender,Body"
        ),
        CLEAN.replace(",user,", ",Human,").replace(
            "ana,2026-03-14 09:31:00,assistant", "bot-1,2026-03-14 09:31:00,AI"
        ),
        CLEAN.replace("ana,2026-03-14 09:31:00", ",2026-03-14 09:31:00"),
        CLEAN.replace("2,ana", CLEAN.splitlines()[0] + "\n2,ana"),
        CLEAN.replace("timestamp", "date,time").replace(" 09:", ",09:").replace(" 08:", ",08:"),
        with_times("14/03/2026 09:30", "14/03/2026 09:31", "02/03/2026 08:00"),
        with_times("3/14/26 9:30 AM", "3/14/26 9:31 AM", "3/2/26 8:00 AM"),
        with_times("2026-03-14T10:30+01:00", "2026-03-14T09:31:00Z", "2026-03-02T03:00:00-05:00"),
        with_times("1773480600", "1773480660000", "1772438400.0"),
    ],
)
def test_a_table_as_users_save_it_gives_the_clean_result(read, saved):
    (history,) = read(CLEAN).histories
    assert [each.time for each in history.conversations] == [
        datetime(2026, 3, 2, 8),
        datetime(2026, 3, 14, 9, 30),
    ]
    assert history.conversations[1].messages[0].text == "Hello, Zoë\nand all"
    assert list(read(saved).histories) == [history]


def test_named_columns_win_over_usual_names(read, texts):
    table = "text,said,who,case,client\nsubject,Hello,user,1,ana\nsubject,Hi,assistant,1,ana\n"
    logs = read(table, text="Said", role="who", conversation="case", user="client")
    assert texts(logs) == [("ana", ["Hello", "Hi"])]
    assert logs.repairs == {'rows with a column "text", which is not read': 2}


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("who,said\nuser,Hi\n", {}, "no column for a message's text, among who, said"),
        (CLEAN, {"user": "usr_id"}, 'no column or field "usr_id"; did you mean "user_id"'),
        (CLEAN, {"txt": "content"}, 'did you mean "text"'),
        ("role,text,text\nuser,a,b\n", {}, 'two columns are named "text"'),
        ('role,text\nuser,"open\nuser,b\nuser,"c"\n', {}, "line 2: not valid CSV"),
        ("role,text,time\nuser,Hi,0001-01-01T00:00+10:00\n", {}, "line 2: time: .* is out of range"),
        ("role,text\n", {}, "it holds no messages"),
        (CLEAN.encode("cp1252"), {}, "not UTF-8"),
        (b"PAR1 broken", {}, "cannot read it as Parquet"),
        (b"PK\3\4", {}, "zip archive or a workbook"),
        ("user,role,text\nana,user,Hi\nbot,assistant,Yes\n", {}, '"bot" only replies'),
        (CLEAN.replace("Earlier", "a,b"), {}, "1 of 3 rows.*\n  line 5: it has 6 cells"),
        (with_times(*["02/03/2026 09:30"] * 3), {}, r"line \d: time: .* may be 2026-02-03 or 2026-03-02"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused_with_the_cause(read, content, columns, message):
    with pytest.raises(InputError, match=message):
        read(content, **columns)


def test_roles_and_users_that_may_be_misspelt_are_counted(read):
    logs = read("user,role,text\nana,user,Hi\nAna,usr,Hi\n")
    assert len(logs.histories) == 2 and list(logs.repairs.values()) == [1, 1]


def test_a_column_settles_the_order_of_day_and_month(read):
    logs = read("role,text,time,date_order\nuser,Hi,02/03/2026,MDY\n")
    assert logs.histories[0].conversations[0].time == datetime(2026, 2, 3)


def test_a_few_bad_rows_are_left_out_and_named_and_repairs_quote_none(read):
    rows = [f"{number},user,2026-03-02,Hi\n" for number in range(400)]
    rows[7], rows[20], rows[30] = "7,user,my secret,Hi\n", "20,,2026-03-02,Hi\n", ",user,2026-03-02,Hi\n"
    logs = read("chat,role,time,text\n" + "".join(rows))
    assert len(logs.histories) == 397
    assert logs.repairs == {"bad rows, left out (line 9, line 22, line 32)": 3}
    assert logs.bad_rows[0].startswith("line 9: time: 'my secret' is not a date")
    assert logs.bad_rows[1:] == ("line 22: role: it is blank", "line 32: chat: it is blank")


def test_users_who_share_a_conversation_id_are_kept_apart(read, texts):
    rows = "1,ana,user,a\n1,,assistant,to a\n1,bo,user,b\n1,bot,assistant,to b\n1,ana,assistant,to a again\n"
    assert texts(read("chat,user,role,text\n" + rows)) == [
        ("ana", ["a", "to a", "to a again"]),
        ("bo", ["b", "to b"]),
    ]


def test_a_conversation_of_replies_belongs_to_its_user_and_not_to_a_bot(read, texts):
    logs = read("chat,user,role,text\n1,ana,assistant,Reminder\n2,ana,user,Hi\n3,bot,assistant,News\n")
    assert texts(logs) == [(None, ["News"]), ("ana", ["Reminder"]), ("ana", ["Hi"])]


def test_without_conversations_each_user_has_one(read, texts):
    rows = "ana,user,a\n,assistant,b\nbo,user,c\nana,user,d\nana,user,\n"
    logs = read("user,role,text\n" + rows)
    assert texts(logs) == [("ana", ["a", "b", "d"]), ("bo", ["c"])]
    assert logs.repairs["empty messages, left out"] == 1


@pytest.mark.parametrize(
    "table",
    [
        "role,text,turn\nuser,c,10\nuser,a,1\nuser,b,2\n",
        "role,text,time\nuser,c,2026-03-03\nuser,b,2026-03-02\nuser,a,2026-03-02\n",  # newest first
    ],
)
def test_rows_are_put_in_order(read, texts, table):
    assert texts(read(table)) == [(None, ["a", "b", "c"])]


def test_a_row_may_hold_tool_calls(read):
    calls = '"[{""id"": ""c1"", ""function"": {""name"": ""find"", ""arguments"": ""{}""}}]"'
    logs = read(f"role,text,tool_calls,tool_call_id\nassistant,,{calls},\ntool,found,,c1\n")
    call, result = logs.histories[0].conversations[0].messages
    assert (call.calls, result.tool, result.text) == ((Call("find", "{}"),), "find", "found")
