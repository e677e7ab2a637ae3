"""A conversation in a model's chat template, as three parts that are tokenized apart.

    | header: BOS, system prompt, tools | message | ... | question: instructions, notes, text | reply

Together they are the tokens that `apply_chat_template` gives for the whole.
"""

import functools
from contextlib import suppress
from typing import NamedTuple

from memhorizon.backends.engine.decoding.call_syntax import CallSyntax
from memhorizon.backends.engine.probe_tree import common_prefix_length
from memhorizon.backends.models.chat.native_tools import NativeTools, tool_schema
from memhorizon.backends.models.chat.signatures import tool_messages
from memhorizon.backends.models.chat.template import ChatTemplate, Message, TemplateError, between, user
from memhorizon.backends.models.chat.turns import ASKED, EXCHANGE, QUESTION, REPLIED, RoleMarkers
from memhorizon.core.errors import error_context
from memhorizon.core.reader import ChatMessage, Messages, Prompt
from memhorizon.core.text.transcript import REPLY
from memhorizon.core.tools import Call, Tool


class Header(NamedTuple):
    """What a template puts before the first message."""

    tokens: list[int]
    in_turn: bool  # whether it has opened the user's first turn, as Llama 3's does to list tools there


class EncodedPrompt(NamedTuple):
    tokens: list[int]
    options: tuple[tuple[int, ...], ...]
    fixed: int  # how many of the tokens are tools and instructions


class TemplateChatFormat:
    """The `ChatFormat` of a template."""

    def __init__(self, template: ChatTemplate) -> None:
        self._template = template
        self._turns = RoleMarkers(template)
        self._openings = functools.lru_cache(maxsize=64)(self._find_openings)

    @functools.cached_property
    def _native(self) -> NativeTools | None:
        return NativeTools.find(self._template, self._turns)

    @property
    def call_syntax(self) -> CallSyntax:
        return self._native.syntax if self._native else CallSyntax(start=self._turns.space)

    def call_length(self, call: Call) -> int:
        return len(self._template.encode(self.call_syntax.format(call), "\n"))

    def check_tool(self, tool: Tool) -> None:
        with error_context(f'the tool "{tool.name}"'):
            self._find_openings((tool,))

    def header(self, tools: tuple[Tool, ...] = (), system_prompt: str = "") -> Header:
        text, opener = self._openings(tools, system_prompt)[0], self._turns.opener["user"]
        if text.endswith(opener):
            return Header(self._template.encode(text.removesuffix(opener)), in_turn=False)
        if text.endswith("\n"):  # line breaks can take other tokens before a word than at the end
            return Header(self._template.encode(text + "A")[:-1], in_turn=True)
        return Header(self._template.encode(text), in_turn=True)

    def encode(self, message: ChatMessage, *, in_turn: bool = False) -> list[int]:
        """Returns a message's tokens. With `in_turn`, it follows a header that has opened a turn."""
        turns, text = self._turns, self._format(message)
        if in_turn and text.startswith(turns.opener["user"]):
            return self._template.encode(text.removeprefix(turns.opener["user"]), "\n")
        if in_turn:
            return self._template.encode(turns.closer["user"] + text, "\n")
        return self._template.encode(
            text, turns.closer["user" if message.role == "assistant" else "assistant"]
        )

    def encode_prompt(
        self, prompt: Prompt, pinned: tuple[Tool, ...], system_prompt: str = "", *, in_turn: bool = False
    ) -> EncodedPrompt:
        """Returns the tokens of a question that follows the header with the `pinned` tools, and a history."""
        opener = self._turns.opener["user"]
        first, opening = self._openings(prompt.tools, system_prompt)
        if prompt.tools not in ((), pinned) and first != self._openings((), system_prompt)[0]:
            # The history is read once for all questions, so the tools of one can only come after it.
            opening = first if self._template.bos in opener else first.removeprefix(self._template.bos)
        if in_turn:
            opening = "" if opening == opener else self._turns.closer["user"] + opening
        tokens, options = self._question(prompt, opening, prompt.instructions)
        return EncodedPrompt(tokens, options, max(0, len(tokens) - len(self._question(prompt, opener)[0])))

    def lengths(self, prompt: Prompt) -> tuple[int, int]:
        tokens, options = self._question(prompt, self._turns.opener["user"])
        return len(tokens), max(map(len, options), default=prompt.max_tokens) - 1

    def encode_chat(self, messages: Messages) -> list[int]:
        """Returns the prompt for the reply to a whole chat."""
        template, turns = self._template, self._turns
        text = template.render(template.fit_roles(messages), reply=True)
        if text.endswith(turns.generation_prompt):
            text = text.removesuffix(turns.generation_prompt) + turns.reply_opener
        return template.encode(text)

    def _format(self, message: ChatMessage) -> str:
        with suppress(TemplateError):  # such as for arguments that it cannot print
            if self._native and message.calls:
                return self._native.format_calls(message.content, message.calls)
            if self._native and message.role == "tool":
                return self._native.format_result(message.tool, message.content)
        parts = message.content, *(call.signature for call in message.calls)
        return self._turns.format(message.role, "\n".join(filter(None, parts)))

    def _find_openings(self, tools: tuple[Tool, ...], system_prompt: str = "") -> tuple[str, str]:
        """Returns the text before the first message, and that before the last, where Mistral lists tools."""
        before: list[Message] = [{"role": "system", "content": system_prompt}] if system_prompt else []
        schemas = []
        if tools and self._native:
            schemas = list(map(tool_schema, tools))
        elif tools:
            before += tool_messages(tools)
        messages = self._template.fit_roles([*before, *EXCHANGE, user(QUESTION)])
        text = self._template.render(messages, schemas)
        last = between(text, REPLIED, QUESTION).removeprefix(self._turns.closer["assistant"])
        return between(text, "", ASKED), last

    def _question(
        self, prompt: Prompt, opening: str, instructions: str = ""
    ) -> tuple[list[int], tuple[tuple[int, ...], ...]]:
        """Returns the tokens up to the answer, and those of each option."""
        turns, escape = self._turns, self._template.escape
        encode = functools.partial(self._template.encode, after=turns.closer["assistant"])
        parts = f"{instructions}\n" if instructions else "", *prompt.notes, prompt.content or ""
        text = opening + turns.content("user", "".join(parts))
        if prompt.tools and not prompt.options:
            return encode(text + (self._native or turns).reply_opener), ()
        text += turns.reply_opener
        lead = prompt.lead.removeprefix(REPLY).lstrip()
        if not prompt.options:
            return encode(text + turns.space + escape(lead) if lead else text), ()
        # An option can merge with the text before it, so each is tokenized together with that.
        encoded = [encode(text + turns.space + escape((lead + option).lstrip())) for option in prompt.options]
        shared = common_prefix_length(*(ids[:-1] for ids in encoded))
        return encoded[0][:shared], tuple(tuple(ids[shared:]) for ids in encoded)
