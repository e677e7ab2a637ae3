"""Decodes the objects of a JSON array or of JSON Lines from a stream of text, one at a time.

It uses the standard decoder and not ijson, which refuses the NaN that pandas writes for a missing value and
half of an emoji that was cut, and crashes on a very long number.
"""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import IO, Any

from memhorizon.core.errors import InputError, require

# A record of LongMemEval M, the largest known file, averages 5.4 MB and is 4 levels deep.
MAX_RECORD_BYTES = 64 * 10**6
MAX_RECORD_VALUES = 2 * 10**6  # each takes far more memory than its few bytes
MAX_DEPTH = 64
_PIECE = 2**16  # characters
_SPACE = re.compile(r"[\s\ufeff]*")  # files that were joined keep their BOMs
_SURROGATE = re.compile("[\ud800-\udfff]")
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"
_TOO_MANY = f"it holds over {MAX_RECORD_VALUES:,} values; split its history"


class JsonStream:
    def __init__(self, text: IO[str]) -> None:
        self._text = text
        self._buffer, self._position = "", 0
        self._lines = 0  # before the buffer
        self._last_size = 0  # of a record
        self._decoder = json.JSONDecoder(
            object_pairs_hook=_to_object,
            parse_float=Decimal,
            parse_constant=lambda name: None if name == "NaN" else name,
            strict=False,  # a tab or a line break in a text need not be escaped
        )

    def peek(self) -> str:
        """Skips space, and returns the next character, or "" at the end."""
        skipped = 0
        while (space := _SPACE.match(self._buffer, self._position)) and space.end() == len(self._buffer):
            self._position = space.end()
            _check_size(skipped := skipped + len(space[0]))
            if not self._read(_PIECE):
                return ""
        self._position = space.end() if space else self._position
        return self._buffer[self._position]

    def objects(self) -> Iterator[dict[str, Any]]:
        is_array = self._take("[")
        while self.peek() not in ("", "]"):
            require(self.peek() == "{", "it is not an object with fields")
            yield self._decode()
            if not self._take(",") and is_array:
                break
        if is_array and not self._take("]"):
            raise self._syntax_error("Expecting ',' or ']'", self._position)
        if self.peek():
            raise self._syntax_error("Extra data", self._position)

    def _take(self, character: str) -> bool:
        found = self.peek() == character
        self._position += found
        return found

    def _read(self, size: int) -> bool:
        """Adds text to the buffer, and drops what has been decoded. Returns False at the end."""
        if more := self._text.read(size):
            self._lines += self._buffer.count("\n", 0, self._position)
            self._buffer, self._position = self._buffer[self._position :] + more, 0
        return bool(more)

    def _decode(self) -> dict[str, Any]:
        if len(self._buffer) - self._position < 2 * self._last_size:  # so that one try is usually enough
            self._read(max(_PIECE, 2 * self._last_size))
        while True:
            try:
                record, end = self._decoder.raw_decode(self._buffer, self._position)
                break
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or len(self._buffer) - error.pos < 16
                if not (is_cut and self._read_more_of_record()):
                    raise self._syntax_error(error.msg, error.pos) from None
            except RecursionError:
                raise InputError(_TOO_DEEP) from None
            except (ValueError, ArithmeticError) as error:
                raise (
                    error if isinstance(error, InputError) else InputError("a number is too large")
                ) from None
        self._last_size, self._position = end - self._position, end
        _check_size(self._last_size)
        _check_and_mend(record)
        return dict(record)

    def _read_more_of_record(self) -> bool:
        size = len(self._buffer) - self._position
        _check_size(size)
        # Values cannot be counted until they are in memory. Commas can, with a margin for those in texts.
        require(self._buffer.count(",", self._position) <= 2 * MAX_RECORD_VALUES, _TOO_MANY)
        return self._read(min(max(_PIECE, size), MAX_RECORD_BYTES + 1 - size))

    def _syntax_error(self, reason: str, position: int) -> InputError:
        line = self._lines + self._buffer.count("\n", 0, position) + 1
        near = " ".join(self._buffer[max(0, position - 20) : position + 20].split())
        return InputError(f"not valid JSON: {reason.removesuffix(' at')} on line {line:,}, near `{near}`")


def _check_size(characters: int) -> None:
    require(characters <= MAX_RECORD_BYTES, f"it is over {MAX_RECORD_BYTES // 10**6} MB; split its history")


def _to_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = {}
    for key, value in pairs:
        if key in fields:
            raise InputError(f'the field "{mend_surrogates(key)}" is given twice; remove one')
        fields[key if key.isascii() else mend_surrogates(key)] = value
    return fields


def mend_surrogates(text: str) -> str:
    """Replaces half of a surrogate pair, which JSON can hold and no tokenizer takes."""
    return _SURROGATE.sub("\ufffd", text)


def _check_and_mend(record: dict[str, Any]) -> None:
    level: list[Any] = [record]
    values = 0
    for _ in range(MAX_DEPTH):
        values += sum(map(len, level))
        require(values <= MAX_RECORD_VALUES, _TOO_MANY)
        below = []
        for container in level:
            for key, value in container.items() if isinstance(container, dict) else enumerate(container):
                if isinstance(value, str):
                    if not value.isascii():
                        container[key] = mend_surrogates(value)
                elif isinstance(value, dict | list):
                    below.append(value)
        if not (level := below):
            return
    raise InputError(_TOO_DEEP)
