"""Greedy decoding of text, free or constrained by a regular expression or a JSON Schema."""

import json
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import torch
from torch import Tensor

from memhorizon.backends.engine.decoding.call_syntax import JSON_OPTIONS
from memhorizon.core.engine import Tokenizer, Tokens
from memhorizon.core.episode import Answer
from memhorizon.core.errors import require
from memhorizon.core.reader import Completion
from memhorizon.core.text.reasoning import ends_in_reasoning, strip_reasoning


class ModelTokenizer(Tokenizer, Protocol):
    """What decoding needs of a local model's tokenizer."""

    ends: frozenset[int]  # the tokens that end a text or a turn

    @property
    def for_grammars(self) -> Any: ...


@dataclass(eq=False)
class GreedyDecoder:
    """Decodes until an end token or `limit` tokens, or with `one_line` until the answer's first line ends."""

    forced_prefix: ClassVar[Tokens] = ()
    tokenizer: ModelTokenizer
    limit: int
    one_line: bool
    tokens: list[int] = field(default_factory=list)
    grammar: str | None = None

    @property
    def text(self) -> str:
        """The reply so far, without its reasoning."""
        return strip_reasoning(self.tokenizer.decode(self.tokens))

    @property
    def cut(self) -> bool:
        """Whether the reply is unfinished: it reached the limit, or it stops inside its reasoning."""
        return self._at_limit or ends_in_reasoning(self.tokenizer.decode(self.tokens))

    def step(self, logits: Tensor) -> Tokens:
        return self.take(self._choose(logits))

    def take(self, token: int | None) -> Tokens:
        """Is `step` for a token that has been chosen already."""
        if token is None or token in self.tokenizer.ends or self._at_limit:
            return ()
        self.tokens.append(token)
        ended = self.one_line and "\n" in self.text.lstrip()
        return () if ended or self._at_limit else (token,)

    def completion(self) -> Completion:
        return Completion(self.text, tokens=len(self.tokens), cut=self.cut)

    def answer(self) -> Answer:
        text = self.text
        if not text.strip() and self.cut and text != self.tokenizer.decode(self.tokens):
            return Answer(None, status="truncated", detail="the model's reasoning used up max_tokens")
        return Answer(text.strip().partition("\n")[0] if self.one_line else text)

    @property
    def _at_limit(self) -> bool:
        return len(self.tokens) >= self.limit

    def _choose(self, logits: Tensor) -> int | None:
        return int(logits.argmax())


class GrammarDecoder(GreedyDecoder):
    """Decodes greedily among the tokens that can still lead to a match of an llguidance grammar."""

    def __init__(self, tokenizer: ModelTokenizer, limit: int, grammar: str) -> None:
        from llguidance import LLMatcher

        super().__init__(tokenizer, limit, one_line=False, grammar=grammar)
        self._matcher = LLMatcher(tokenizer.for_grammars, grammar, log_level=0)

    @property
    def text(self) -> str:
        """The reply so far. A grammar leaves no room for reasoning, so none is stripped."""
        return self.tokenizer.decode(self.tokens)

    @property
    def cut(self) -> bool:
        return self._at_limit and not self._matcher.is_stopped()

    def _choose(self, logits: Tensor) -> int | None:
        if self._matcher.is_error():
            raise RuntimeError(f"decoding under the grammar failed: {self._matcher.get_error()}")
        if self._matcher.is_stopped():
            return None
        token = masked_argmax(logits, self._matcher)
        self._matcher.consume_token(token)
        return token


def regex_grammar(pattern: str) -> str:
    from llguidance import LLMatcher

    return LLMatcher.grammar_from_regex(pattern)


def json_grammar(schema: dict[str, Any]) -> str:
    from llguidance import LLMatcher

    grammar = LLMatcher.grammar_from_json_schema(json.dumps(schema), overrides=JSON_OPTIONS)
    failed, messages = LLMatcher.validate_grammar_with_warnings(grammar)
    require(not failed, f"a store's reply cannot be decoded under its schema: {''.join(messages)[:200]}")
    return grammar


def allowed_tokens(matcher: Any) -> Tensor:
    return torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8) > 0


def masked_argmax(logits: Tensor, matcher: Any) -> int:
    allowed = allowed_tokens(matcher)
    size = min(len(logits), len(allowed))  # a model and its tokenizer may disagree on the vocabulary's size
    return int(logits[:size].cpu().masked_fill(~allowed[:size], -torch.inf).argmax())
