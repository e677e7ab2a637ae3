"""Small chat logs in which every message is marked, and a search for that mark in any kind of file."""

import base64
import csv
import gzip
import io
import json
import random
import re
import zipfile
import zlib

import duckdb
import pyarrow.parquet as pq

from tests.server import completion

MARK = "zqxmark"
_WORDS = ("the", "of", "object", "value", "function", "name", "class", "method", "type", "code", "string")


def conversations(count=3, turns=30, reply_words=60, say="{}."):
    """Each message has a code of its own, such as `zqxmark1x7u`, which a writer can ask for."""
    rng = random.Random(1000)

    def text(code, words):
        return f"The {MARK}{code} {' '.join(rng.choices(_WORDS, k=words))}"

    return [
        [
            message
            for turn in range(turns)
            for message in (
                ("user", say.format(text(f"{number}x{turn}u", rng.randint(5, 9)))),
                ("assistant", text(f"{number}x{turn}a", rng.randint(1, reply_words)) + "."),
            )
        ]
        for number in range(count)
    ]


def write_csv(path, chats, header=("conversation_id", "role", "content")):
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [(f"c{number}", *message) for number, chat in enumerate(chats) for message in chat]
        csv.writer(file).writerows([header, *rows])
    return str(path)


def code_asked_for(body):
    """The code in the message that a writer was sent, and the number of its turn."""
    found = re.search(rf"{MARK}\d+x(\d+)u", body["messages"][-1]["content"])
    return found[0], int(found[1])


def draft(answer, question="Which code was mine?", wrong=("red", "green", "blue")):
    return completion(json.dumps({"question": question, "answer": answer, "wrong": wrong}))


def files_with_mark(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file() and _has_mark(path))


def _has_mark(path):
    if path.suffix == ".duckdb":
        with duckdb.connect(path, read_only=True) as db:
            tables = db.sql("SELECT table_schema, table_name FROM information_schema.tables").fetchall()
            return any(
                MARK in str(db.sql(f'FROM "{s}"."{t}"').to_arrow_table().to_pylist()) for s, t in tables
            )
    return any(MARK.encode() in content.lower() for content in _unpacked(path.read_bytes()))


def _unpacked(content):
    yield content
    if content.startswith(b"\x1f\x8b"):
        yield from _unpacked(gzip.decompress(content))
    elif content.startswith(b"PAR1"):
        file = pq.ParquetFile(io.BytesIO(content))
        yield str((file.read().to_pylist(), file.metadata.metadata)).encode()
    elif content.startswith(b"PK\3\4"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for name in archive.namelist():
                yield from _unpacked(archive.read(name))
    else:
        for packed in re.findall(rb'[">](eA[\w+/=]{16,})["<]', content):  # a page's data, as zlib in base64
            yield zlib.decompress(base64.b64decode(packed))


def choose_what_is_shown(body):
    """A reader that names the option which its prompt holds, and else none."""
    seen, _, listed = body["messages"][-1]["content"].rpartition("nothing else: ")
    found = [option for option in json.loads(f"[{listed}]") if re.search(rf"\b{re.escape(option)}\b", seen)]
    return completion(found[0] if found else "No idea.")
