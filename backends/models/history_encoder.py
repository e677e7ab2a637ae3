"""Turns one history's events into tokens, and its prompts into the engine's probes."""

from typing import TypeAlias

from memhorizon.backends.engine.decoding.text import GreedyDecoder
from memhorizon.backends.engine.decoding.tool_calls import PLAIN_SYNTAX, ToolCallDecoder
from memhorizon.backends.engine.probe_tree import common_prefix_length
from memhorizon.backends.models.chat.conversation import EncodedPrompt
from memhorizon.backends.models.chat.signatures import format_tools
from memhorizon.backends.models.tokenizer import StreamTokenizer
from memhorizon.core.engine import Probe
from memhorizon.core.episode import Event
from memhorizon.core.errors import require
from memhorizon.core.reader import Prompt
from memhorizon.core.text.transcript import REPLY, Transcript
from memhorizon.core.tools import Tool

AnswerDecoder: TypeAlias = GreedyDecoder | ToolCallDecoder | None  # None where options are scored


class HistoryEncoder:
    """Uses the model's chat template for messages and for questions in a chat. All else is plain text."""

    def __init__(self, tokenizer: StreamTokenizer, remembers: bool, system_prompt: str = "") -> None:
        self._tokenizer = tokenizer
        self._system_prompt = system_prompt
        self._remembers = remembers  # False if questions follow the header directly
        self._transcript = Transcript()
        self._tools: tuple[Tool, ...] = ()
        self._in_turn = False

    def header(self, tools: tuple[Tool, ...]) -> list[int]:
        """Returns the tokens that start a conversation with the system prompt and these tools."""
        self._tools = tools
        if chat := self._tokenizer.chat_format:
            tokens, self._in_turn = chat.header(tools, self._system_prompt)
            return tokens
        system = f"system: {self._system_prompt}\n" if self._system_prompt else ""
        return [*self._tokenizer.prefix, *self._tokenizer.encode(system + format_tools(tools))]

    def event(self, event: Event) -> list[int]:
        entry = self._transcript.entry(event)
        if self._in_turn and self._remembers and entry.message and (chat := self._tokenizer.chat_format):
            self._in_turn = False
            return chat.encode(entry.message, in_turn=True)
        return entry.tokens(self._tokenizer)

    def probe(self, prompt: Prompt) -> tuple[Probe, AnswerDecoder]:
        if prompt.content is not None and (chat := self._tokenizer.chat_format):
            tokens, options, fixed = chat.encode_prompt(
                prompt, self._tools, self._system_prompt, in_turn=self._in_turn
            )
            # An instruct model ends its own turn, and its first line may only introduce the answer.
            one_line, syntax = prompt.lead != REPLY, chat.call_syntax if prompt.tools else PLAIN_SYNTAX
        else:
            tokens, options, fixed = self._encode_plain(prompt)
            one_line, syntax = bool(prompt.lead), PLAIN_SYNTAX
        if options:
            return Probe(tuple(tokens), options, fixed=range(fixed)), None
        decoder = (
            ToolCallDecoder(self._tokenizer, prompt.tools, prompt.max_tokens, syntax)
            if prompt.tools
            else GreedyDecoder(self._tokenizer, prompt.max_tokens, one_line)
        )
        limit = max(1, prompt.max_tokens - len(decoder.forced_prefix))
        probe = Probe((*tokens, *decoder.forced_prefix), fixed=range(fixed), decoder=decoder, limit=limit)
        return probe, decoder

    def _encode_plain(self, prompt: Prompt) -> EncodedPrompt:
        encode, text = self._tokenizer.encode, prompt.text + prompt.lead
        tools = "" if prompt.tools == self._tools else format_tools(prompt.tools)
        fixed = encode(f"{prompt.instructions}\n{tools}" if prompt.instructions else tools)
        before = [*fixed, *(token for note in prompt.notes for token in encode(note))]
        if not prompt.options:
            return EncodedPrompt([*before, *encode(text)], (), len(fixed))
        # An option can merge with the end of the question, so each is tokenised together with it.
        encoded = [encode(text + option) for option in prompt.options]
        shared = common_prefix_length(*(ids[:-1] for ids in encoded))
        require(shared > 0, f"the question {prompt.text!r} is too short to score options after")
        options = tuple(tuple(ids[shared:]) for ids in encoded)
        return EncodedPrompt([*before, *encoded[0][:shared]], options, len(fixed))
