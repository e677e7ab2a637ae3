"""Text in other scripts is found, cut and deleted as English is."""
# ruff: noqa: RUF001

import unicodedata

import pytest

from memhorizon import EndConversation, Event, Forget, Probes, Question
from memhorizon.backends.stores.common.record_index import BM25_INSTEAD
from memhorizon.backends.stores.common.text import compress_text, split_chunks
from memhorizon.backends.stores.retention.rules import Rule
from memhorizon.core.budget import Budget
from tests.backends.stores.test_mem0_and_http import played
from tests.scripted import ScriptedReader, play, script

# The fact, two other messages, and the question.
CASES = {
    "Chinese": ("我的猫叫雪球。", "我的车是红色的。", "明天要去银行。", "猫叫什么名字？"),
    "Japanese": (
        "妹は札幌に住んでいます。",
        "兄は医者です。",
        "今日は雨です。",
        "妹はどこに住んでいますか？",
    ),
    "Thai": ("แมวของฉันชื่อมะลิ", "รถของฉันสีแดง", "พรุ่งนี้ฝนตก", "แมวชื่ออะไร"),
    "Korean": (
        "고양이의 이름은 나비예요.",
        "차는 빨간색이에요.",
        "내일 비가 와요.",
        "고양이는 뭐라고 불러요?",
    ),
    "Arabic": ("القِطَّةُ تُدعى لولو.", "سيارتي حمراء.", "غدا يوم ممطر.", "ما اسم قطة أحمد؟"),
    "Hindi": ("मेरा काम पढ़ाना है।", "मेरा वज़न कम है।", "मेरी कमी नींद है।", "काम?"),
    "Russian": ("Мою кошку зовут Мурка.", "Моя машина красная.", "Завтра дождь.", "Имя КОШКИ?"),
    "accents": ("Zoë habite à Nîmes.", "Paul habite à Lyon.", "Il pleut.", "Et zoe ?"),
    "composition": ("Le cafe\u0301 ouvre tôt.", "La gare ferme.", "Il pleut.", "Quel café ?"),
    "case": ("Die Hauptstraße ist gesperrt.", "Der Weg ist frei.", "Es regnet.", "HAUPTSTRASSE?"),
    "width": ("暗証はＡＢ１２です。", "兄は医者です。", "今日は雨です。", "ab12"),
}


def history(case):
    *texts, question = CASES[case]
    events = [Event(text, str(index), "user") for index, text in enumerate(texts)]
    return [*events, EndConversation(), Probes((Question(question, (" a", " b")),))]


@pytest.mark.parametrize("store", [{"retrieval": {}}, {"retention": {"conflicts": "ignore"}}, {"files": {}}])
@pytest.mark.parametrize("case", CASES)
def test_a_fact_is_found_until_it_is_deleted(case, store):
    ((name, options),), steps, replies = store.items(), history(case), []
    reader = ScriptedReader(write=lambda messages: messages[-1]["content"].replace("user: ", ""))
    episode = script(*steps, Forget("0"), steps[-1], replies=replies)
    play([episode], {name: options | {"k": 1}}, reader, Budget(512, 200))
    (before,), (after,) = replies
    assert before.sources == {"0"} and CASES[case][0] in before.notes
    assert CASES[case][0] not in after.notes + after.remembered


@pytest.mark.parametrize("search", ["embedding", "fused"])
def test_bm25_stands_in_for_an_embedder_that_knows_only_english(search, embedder_folder, model_folder):
    entry = {"retrieval": {"search": search, "k": 1, "embedding_model": str(embedder_folder)}}
    answers, result = played(entry, model_folder, *map(history, ["Chinese", "Thai", "Russian", "accents"]))
    assert [answer.sources for answer in answers[:3]] == [{"0"}] * 3
    assert result.meter.faults[BM25_INSTEAD] == 3


@pytest.mark.parametrize(
    ("text", "size", "chunks"),
    [
        ("我住在成都。电话是1380。", 99, ["我住在成都。", "电话是1380。"]),
        ("我住在成都，电话是13800138", 12, ["我住在成都，", "电话是13800138"]),
        ("Это стоит 1,5 рубля", 12, ["Это стоит", "1,5 рубля"]),
    ],
)
def test_chunks_end_where_the_text_pauses(text, size, chunks):
    assert split_chunks(text, size) == chunks


@pytest.mark.parametrize("size", range(1, 9))
def test_a_chunk_never_starts_with_a_mark(size):
    text = "ที่นี่มีน้ำดื่มฟรี"
    chunks = split_chunks(text, size)
    assert "".join(chunks) == text and max(map(len, chunks)) <= size
    assert size < 3 or all(unicodedata.category(chunk[0]) != "Mn" for chunk in chunks)


def test_a_critical_rule_matches_any_composition():
    assert Rule("allergie sévère").matches("Une ALLERGIE SE\u0301VE\u0300RE.")


def test_compression_keeps_a_time_of_day():
    assert compress_text("I am at the gym at 9 am on plan-a days") == "I at gym at 9 am on plan-a days"
