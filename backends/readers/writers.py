"""Chooses the tokens of a free answer."""

from torch import Tensor

from memhorizon.backends.readers.tokenizer import StreamTokenizer
from memhorizon.core.engine import Tokens
from memhorizon.core.episode import Answer


class TextWriter:
    """Greedy, to the end of the text or `limit` tokens. With `one_line`, to the end of its first line."""

    opening: Tokens = ()

    def __init__(self, tokenizer: StreamTokenizer, limit: int, *, one_line: bool) -> None:
        self._tokenizer = tokenizer
        self._limit = limit
        self._one_line = one_line
        self._tokens: list[int] = []

    def step(self, logits: Tensor) -> Tokens:
        token = int(logits.argmax())
        if token == self._tokenizer.end or len(self._tokens) >= self._limit:
            return ()
        self._tokens.append(token)
        ended = self._one_line and "\n" in self._tokenizer.decode(self._tokens).lstrip()
        return () if ended or len(self._tokens) == self._limit else (token,)

    def answer(self) -> Answer:
        text = self._tokenizer.decode(self._tokens)
        return Answer(text.strip().partition("\n")[0] if self._one_line else text)
