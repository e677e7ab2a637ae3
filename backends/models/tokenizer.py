"""A tokenizer for text that arrives piece by piece."""

import copy
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from memhorizon.backends.models.chat.conversation import TemplateChatFormat
from memhorizon.backends.models.chat.template import ChatTemplate, TemplateError
from memhorizon.core.errors import InputError

_REMEMBERED_TEXTS, _SHORT_CHARS = 2**15, 1000


class StreamTokenizer:
    """Wraps a transformers tokenizer so that a piece of text gets the tokens it would have mid-stream.

    `ends` are the model's end tokens besides the tokenizer's. Without `chat_template`, it uses none.
    """

    _template: ChatTemplate | None = None

    def __init__(self, tokenizer: Any, *, chat_template: bool = True, ends: Iterable[int] = ()) -> None:
        self.inner = tokenizer
        if chat_template and getattr(tokenizer, "chat_template", None):
            self._template = ChatTemplate(tokenizer)
        # `prefix` holds the BOS tokens that the tokenizer would put before a text.
        plain, special = self._raw("a"), tokenizer.encode("a")
        self.prefix: list[int] = special[: special.index(plain[0])] if plain and plain[0] in special else []
        end_of_turn = self._template.end_of_turn() if self._template else None
        known = [token for token in (end_of_turn, tokenizer.eos_token_id, *ends) if token is not None]
        self.end: int | None = known[0] if known else None  # the one that closes a reply in training
        self.ends = frozenset(known)
        # SentencePiece puts a space before any text. A leading newline takes it, and is then cut off.
        newline = self._raw("\n")
        self._newline = newline if len(newline) > 1 else []
        self.timing_prompt = self.encode("The")

    @property
    def chat_format(self) -> TemplateChatFormat | None:
        return self._conversation if self._template else None

    @functools.cached_property
    def for_grammars(self) -> Any:
        """The same tokenizer in llguidance's form, for constrained decoding."""
        from llguidance.hf import from_tokenizer

        return from_tokenizer(
            self.inner, eos_token=[end for end in sorted(self.ends) if end < len(self.inner)] or None
        )

    @functools.cached_property
    def memoized(self) -> Self:
        """A copy that remembers short texts, since each system of a bundle reads the same lines."""
        own, cached = copy.copy(self), functools.lru_cache(_REMEMBERED_TEXTS)(self.encode)

        def encode(text: str) -> list[int]:
            return list(cached(text)) if len(text) <= _SHORT_CHARS else self.encode(text)

        vars(own)["encode"] = encode
        return own

    def encode(self, text: str) -> list[int]:
        return self._raw("\n" + text)[len(self._newline) :] if self._newline else self._raw(text)

    def decode(self, tokens: Sequence[int]) -> str:
        text: str = self.inner.decode([*self._newline, *tokens], clean_up_tokenization_spaces=False)
        return text.partition("\n")[2] if self._newline else text

    def chat(self, messages: Sequence[Mapping[str, str]]) -> list[int]:
        """Returns the prompt for the next reply, in the model's own chat template if it has one."""
        if self._template:
            return self._conversation.encode_chat(messages)
        lines = "".join(f"{message['role']}: {message['content']}\n" for message in messages)
        return [*self.prefix, *self.encode(f"{lines}assistant:")]

    @functools.cached_property
    def _conversation(self) -> TemplateChatFormat:
        """Is built on first use, so that a faulty template stops no benchmark of plain text."""
        assert self._template
        try:
            return TemplateChatFormat(self._template)
        except TemplateError as error:
            raise InputError(f"{error}; mend it, or set the model's chat_template to false") from error

    def _raw(self, text: str) -> list[int]:
        # Text that looks like a special token, such as "</s>", stays text.
        ids: list[int] = self.inner.encode(
            text, add_special_tokens=False, split_special_tokens=True, verbose=False
        )
        return ids
