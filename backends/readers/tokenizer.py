"""Tokenises a stream piece by piece."""

from collections.abc import Sequence
from typing import Any


class StreamTokenizer:
    """Wraps a transformers tokenizer so that a piece of text gets the tokens it would have mid-stream."""

    def __init__(self, tokenizer: Any) -> None:
        self.inner = tokenizer
        plain, marked = self._raw("a"), tokenizer.encode("a")
        self.prefix: list[int] = marked[: marked.index(plain[0])] if plain and plain[0] in marked else []
        self.end: int | None = tokenizer.eos_token_id
        # SentencePiece puts a space before any text. A leading newline takes it, and is then cut off.
        newline = self._raw("\n")
        self._lead = newline if len(newline) > 1 else []

    def encode(self, text: str) -> list[int]:
        return self._raw("\n" + text)[len(self._lead) :] if self._lead else self._raw(text)

    def decode(self, tokens: Sequence[int]) -> str:
        text: str = self.inner.decode([*self._lead, *tokens], clean_up_tokenization_spaces=False)
        return text.partition("\n")[2] if self._lead else text

    def _raw(self, text: str) -> list[int]:
        # Text that spells a special token, such as "</s>", stays text.
        ids: list[int] = self.inner.encode(
            text, add_special_tokens=False, split_special_tokens=True, verbose=False
        )
        return ids
