"""Streams the records of a log, whether it is saved as JSON, JSON Lines, CSV or Parquet."""

import csv
import gzip
import io
import json
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from memhorizon.core.errors import InputError, first_line, require
from memhorizon.tasks.datasets.io.fields import fold
from memhorizon.tasks.datasets.io.json_stream import MAX_RECORD_BYTES, JsonStream
from memhorizon.tasks.datasets.logs.reading import Reading, Records, parse_json

JSON, CSV, PARQUET = "json", "csv", "parquet"

_BY_SUFFIX = {".json": JSON, ".jsonl": JSON, ".ndjson": JSON, ".csv": CSV, ".tsv": CSV}
_SEPARATORS = ",;\t|"
_HEADER_LINES = 30  # among which the header is sought, below any title
_NESTED_COLUMNS = {"messages", "conversations", "trace", "request"}  # of a table of conversations or traces
_PARQUET_BATCH = 2048


def find_container(path: Path) -> str:
    """Returns how the file is saved. Text is told by its name, or else by its first character."""
    with _open_text(path) as text:
        start = text.buffer.peek(4)[:4]  # type: ignore[attr-defined]
        if start == b"PAR1":
            return PARQUET
        require(start != b"PK\3\4", "it is a zip archive or a workbook; unpack it, or save it as CSV")
        first = JsonStream(text).peek()
    require(first, "it is empty")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    return _BY_SUFFIX.get(suffix, JSON if first in "[{" else CSV)


def log_records(path: Path, container: str, reading: Reading) -> Generator[tuple[str, dict[str, Any]]]:
    if container == PARQUET:
        yield from _parquet_rows(path)
        return
    with _open_text(path) as text:
        yield from _csv_rows(text, reading) if container == CSV else _json_records(text, reading)


@contextmanager
def _open_text(path: Path) -> Iterator[IO[str]]:
    try:
        with path.open("rb") as file:
            raw: Any = gzip.open(file) if file.peek(2).startswith(b"\x1f\x8b") else file  # noqa: SIM115
            yield io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)[:4]))
    except UnicodeError:
        raise InputError("the text is not UTF-8 or UTF-16; save it as one") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read it: {first_line(error)}") from None


def _lines(text: IO[str]) -> Iterator[str]:
    while line := text.readline(MAX_RECORD_BYTES + 1):
        require(len(line) <= MAX_RECORD_BYTES, f"a line is over {MAX_RECORD_BYTES // 10**6} MB; split it")
        yield line


def _json_records(text: IO[str], reading: Reading) -> Records:
    """Reads JSON Lines line by line, which is faster than a stream, and goes on after a broken line."""
    is_lines = _is_json_lines(text)
    text.seek(0)
    if not is_lines:
        count = 0
        try:
            for count, record in enumerate(JsonStream(text).objects(), 1):
                yield f"record {count}", record
        except InputError as error:
            raise InputError(f"record {count + 1}: {error}") from None
        return
    for number, line in enumerate(_lines(text), 1):
        if line.isspace():
            continue
        try:
            record = parse_json(line.lstrip("\ufeff"))
            require(isinstance(record, dict), "it is not an object with fields")
        except InputError as error:
            reading.reject(f"line {number}", error)
        else:
            yield f"line {number}", record


def _is_json_lines(text: IO[str]) -> bool:
    if JsonStream(text).peek() != "{":
        return False
    text.seek(0)
    with suppress(InputError):
        return isinstance(parse_json(next(line for line in _lines(text) if not line.isspace())), dict)
    return False


def _csv_rows(text: IO[str], reading: Reading) -> Records:
    csv.field_size_limit(MAX_RECORD_BYTES)
    lines = _lines(text)
    top = list(islice(lines, _HEADER_LINES))
    above, separator, header = _find_header(top, reading)
    reading.repairs["lines above the header, left out"] += sum(bool(line.strip()) for line in top[:above])
    names = [name or f"column {number}" for number, name in enumerate(header, 1)]
    for name in names:
        require(names.count(name) == 1, f'line {above + 1}: two columns are named "{name}"; rename one')
    rows = csv.reader(chain(top[above + 1 :], lines), delimiter=separator, skipinitialspace=True, strict=True)
    line = above + 2
    try:
        for row in rows:
            place, line = f"line {line}", above + rows.line_num + 2
            if not "".join(row).strip():
                continue
            if row == header:
                reading.repairs["repeated headers, left out"] += 1
            elif any(row[len(header) :]) or any(header[len(row) :]):
                reading.reject(place, f"it has {len(row)} cells, and the header has {len(header)}")
            else:
                yield place, dict(zip(names, row, strict=False))
    except csv.Error as error:  # where the next row starts is unknown, so rows could be lost
        raise InputError(f"line {line}: not valid CSV: {error}; check this row's quotes") from None


def _find_header(lines: list[str], reading: Reading) -> tuple[int, str, list[str]]:
    """Returns the index of the header's line, its separator and its cells."""
    candidates = [
        (index, separator, [cell.strip() for cell in row])
        for index, line in enumerate(lines)
        for separator in _SEPARATORS
        for row in csv.reader([line], delimiter=separator, skipinitialspace=True)
    ]
    for candidate in candidates:
        cells = candidate[2]
        found = reading.columns.find(cells)
        if len(found) > 1 or (_NESTED_COLUMNS.intersection(map(fold, cells)) and len(cells) > 1):
            return candidate
    # The table's reader says which columns it misses.
    first = next((index for index, _, cells in candidates if len(cells) > 1), 0)
    return max((each for each in candidates if each[0] == first), key=lambda each: len(each[2]))


def _parquet_rows(path: Path) -> Records:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            count = 0
            for batch in file.iter_batches(_PARQUET_BATCH, use_threads=False):
                for index, field in enumerate(batch.schema):
                    if pa.types.is_timestamp(field.type):  # Python's datetime has no nanoseconds
                        times = batch[index].cast(pa.timestamp("us", field.type.tz and "UTC"), safe=False)
                        batch = batch.set_column(index, field.name, times)
                for row in batch.to_pylist(maps_as_pydicts="strict"):
                    yield f"row {(count := count + 1)}", row
    except (pa.ArrowException, OSError, KeyError, OverflowError) as error:
        raise InputError(f"cannot read it as Parquet: {first_line(error)}") from None
