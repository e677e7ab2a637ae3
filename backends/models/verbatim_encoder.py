"""Tokenizes a benchmark's own chat for a local model, so that its history is read once for all questions."""

from dataclasses import replace

from memhorizon.backends.engine.decoding.text import GreedyDecoder
from memhorizon.backends.engine.probe_tree import common_prefix_length
from memhorizon.backends.models.history_encoder import AnswerDecoder, HistoryEncoder
from memhorizon.backends.models.tokenizer import StreamTokenizer
from memhorizon.core.engine import Probe
from memhorizon.core.episode import Answer, Event, VerbatimChat
from memhorizon.core.reader import Prompt
from memhorizon.core.tools import Tool

_HELD_BACK = 4  # tokens at the end of a history, which may merge with the text that follows


class VerbatimEncoder(HistoryEncoder):
    """The header, the history and a probe add up to the chat template's tokens for the whole request."""

    def __init__(self, tokenizer: StreamTokenizer, chat: VerbatimChat, *, remembers: bool) -> None:
        super().__init__(tokenizer, remembers)
        stream, empty = self._shared_start(chat), chat.without_history()
        self._header = stream[: common_prefix_length(stream, self._shared_start(empty))]
        self._history = stream[len(self._header) :]
        self._chat, self._read = (chat, stream) if remembers else (empty, self._header)

    def header(self, tools: tuple[Tool, ...]) -> list[int]:
        return self._header

    def event(self, event: Event) -> list[int]:
        """Returns the whole history, which the session reads as one event."""
        return self._history

    def probe(self, prompt: Prompt) -> tuple[Probe, AnswerDecoder]:
        tokens = self._tokenizer.chat(self._chat.messages("".join(prompt.notes) + prompt.text))
        if tokens[: len(self._read)] != self._read:
            raise RuntimeError("the chat template tokenizes the history in another way for this question")
        decoder = _WholeReply(self._tokenizer, prompt.max_tokens, one_line=False)
        return Probe(tuple(tokens[len(self._read) :]), decoder=decoder, limit=prompt.max_tokens), decoder

    def _shared_start(self, chat: VerbatimChat) -> list[int]:
        """Returns the tokens with which the chat starts, whatever question ends it."""
        if chat.history:
            chat = replace(chat, history=chat.history.rstrip())
        else:
            chat = replace(chat, opening=chat.opening.rstrip())
        first, second = (self._tokenizer.chat(chat.messages(ending)) for ending in ("A", "?"))
        return first[: max(0, common_prefix_length(first, second) - _HELD_BACK)]


class _WholeReply(GreedyDecoder):
    def answer(self) -> Answer:
        return replace(super().answer(), cut=self.cut)
