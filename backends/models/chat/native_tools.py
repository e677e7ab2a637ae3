"""Finds how a chat template spells tool calls and their results, by rendering marked ones."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal, Self, TypeAlias, get_args

from memhorizon.backends.engine.decoding.call_syntax import CallSyntax
from memhorizon.backends.models.chat.template import (
    ChatTemplate,
    Escaped,
    Message,
    TemplateError,
    assistant,
    between,
    user,
)
from memhorizon.backends.models.chat.turns import ASKED_AGAIN, EXCHANGE, QUESTION, REPLIED_AGAIN, RoleMarkers
from memhorizon.core.tools import Call, Tool

# How a template takes a call: with its arguments as an object or as JSON, or else as a message's own text.
_Form: TypeAlias = Literal["object", "json", "hermes"]

_NAME, _ABOUT, _SAID, _RESULT, _KEYS = "qzxname", "Qzxabout", "Qzxsaid", "Qzxresult", ("qzxa", "qzxb")
_STRINGS, _NUMBERS = ("Qzxone", "Qzxtwo"), (718293, 645372)
_CALL_ID = "call00001"  # Mistral's templates want nine letters and digits
_PROPERTIES = {key: {"type": "string", "description": "A value."} for key in _KEYS}
_TOOL = Tool(_NAME, _ABOUT, json.dumps({"type": "object", "properties": _PROPERTIES, "required": _KEYS}))


def tool_schema(tool: Tool) -> Message:
    parameters = tool.schema | {"properties": tool.schema.get("properties", {})}  # some templates need them
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}


def _marked_call(*values: object) -> Call:
    return Call(_NAME, json.dumps(dict(zip(_KEYS, values, strict=False))))


class NativeTools:
    """A template's own tool calls. After a question come `reply_opener` and then a call in `syntax`."""

    @classmethod
    def find(cls, template: ChatTemplate, turns: RoleMarkers) -> Self | None:
        """Returns None unless the template lists tools, and writes calls that a grammar can follow."""
        for form in get_args(_Form):
            with suppress(TemplateError):
                return cls(template, turns, form)
        return None

    def __init__(self, template: ChatTemplate, turns: RoleMarkers, form: _Form) -> None:
        self._template, self._turns, self._form = template, turns, form
        listing = template.render([user(QUESTION)], [tool_schema(_TOOL)])
        # SmolLM3's asks for calls in Hermes' format, but cannot write them.
        if _ABOUT not in listing or (form == "hermes" and "<tool_call>" not in listing):
            raise TemplateError("the model's chat template lists no tools")
        last = between(self._last_turn(_marked_call(*_NUMBERS)), str(_NUMBERS[1]))
        followed = self._exchange(
            [self._calling("", [_marked_call(*_NUMBERS)]), self._result(_NAME, _RESULT)]
        )
        closer = template.common_start(last, between(followed, str(_NUMBERS[1]), _RESULT))
        # The end of a turn with calls, whatever their arguments are.
        self._closer = closer[max((m.start() for m in template.control.finditer(closer)), default=-8) :]
        self.reply_opener, self.syntax = self._find_syntax()
        self._keeps_content = False  # Llama 3's and Mistral's drop the text of a message with calls
        with suppress(TemplateError):
            spoken = self._calling(_SAID, [_marked_call(*_NUMBERS)])
            self._keeps_content = _SAID in self._exchange([spoken, self._result(_NAME, _RESULT)])

    def format_calls(self, content: str, calls: Sequence[Call]) -> str:
        """Returns an assistant's message with its calls, in several turns if the template needs that."""
        if content and not self._keeps_content:
            return self._turns.format("assistant", content) + self.format_calls("", calls)
        try:
            results = [self._result(call.name, _RESULT) for call in calls]
            text = self._exchange([self._calling(content, calls), *results])
        except TemplateError:
            if len(calls) == 1:
                raise
            return self.format_calls(content, calls[:1]) + self.format_calls("", calls[1:])
        return between(text.partition(_RESULT)[0], self._turns.closer["user"], self._closer) + self._closer

    def format_result(self, tool: str | None, content: str) -> str:
        call = replace(_marked_call(*_NUMBERS), name=tool or "tool")
        text = self._exchange([self._calling("", [call]), self._result(call.name, content)])
        text, opener = between(between(text, str(_NUMBERS[1])), self._closer), self._turns.opener["assistant"]
        # Gemma 4 keeps a result inside the assistant's turn, which must then be closed.
        return text.removesuffix(opener) if text.endswith(opener) else text + self._turns.closer["assistant"]

    def _find_syntax(self) -> tuple[str, CallSyntax]:
        numbers, strings = (self._last_turn(_marked_call(*values)) for values in (_NUMBERS, _STRINGS))
        (key, next_key), (number, next_number) = _KEYS, map(str, _NUMBERS)
        separator, end = between(numbers, number, next_key), between(numbers, next_number)
        after = self._template.common_start(separator, end)
        separator, end = separator[len(after) :], end[len(after) :]
        # The call is known before the control tokens that end it, so they are not decoded.
        unneeded = next((end[m.start() :] for m in self._template.control.finditer(end) if m.start()), "")
        string = between(strings, key, _STRINGS[0]), between(strings, _STRINGS[0], next_key)
        string = string[0], string[1].removesuffix(separator)
        opener = numbers.partition(_NAME)[0]
        # The grammar takes over after the last control token, so that it may tokenize the name's start.
        split = max((match.end() for match in self._template.control.finditer(opener)), default=0)
        syntax = CallSyntax(
            start=opener[split:],
            first=between(numbers, _NAME, key),
            value=(between(numbers, key, number), after),
            string=None if string[1][:1] in "\"'" else string,
            separator=separator,
            end=end.removesuffix(unneeded),
            empty=between(self._last_turn(_marked_call()), _NAME).removesuffix(unneeded),
        )
        mixed = Call("other", json.dumps({"a": 1, "b": "two", "c": 3}))
        spelled, rendered = opener[:split] + syntax.format(mixed), self._last_turn(mixed)
        if not syntax.end or not rendered.replace("'", '"').startswith(spelled.replace("'", '"')):
            raise TemplateError("the model's chat template writes calls in no regular way")
        texts = (syntax.first, *syntax.value, *string, separator, syntax.end, syntax.empty)
        names = sorted({name for text in texts for name in self._template.control.findall(text)})
        ids = tuple((name, self._template.control_tokens[name]) for name in names)
        return opener[:split], replace(syntax, control_tokens=ids)

    def _last_turn(self, call: Call) -> str:
        """Returns the text from the end of a question to the end of the reply that makes this call."""
        turns = self._turns
        text = between(
            self._template.render([user(QUESTION), self._calling("", [call])], [tool_schema(_TOOL)]), QUESTION
        )
        # A template may give its empty thought only in the generation prompt.
        earlier = turns.closer["user"] + turns.opener["assistant"]
        if not text.startswith(turns.reply_opener) and text.startswith(earlier):
            return turns.reply_opener + text.removeprefix(earlier)
        return text

    def _exchange(self, messages: Sequence[Message]) -> str:
        """Returns the text of these messages between a user's and an assistant's, in mid-conversation."""
        around = [*EXCHANGE, user(ASKED_AGAIN), *messages, assistant(REPLIED_AGAIN), user(QUESTION)]
        return between(self._template.render(around, [tool_schema(_TOOL)]), ASKED_AGAIN, REPLIED_AGAIN)

    def _calling(self, content: str, calls: Sequence[Call]) -> Message:
        if self._form == "hermes":
            escape = self._template.escape
            parts = escape(content), *(f"<tool_call>\n{escape(call.text)}\n</tool_call>" for call in calls)
            return assistant(Escaped("\n".join(filter(None, parts))))
        functions = (
            {"name": call.name, "arguments": call.arguments if self._form == "json" else call.values}
            for call in calls
        )
        listed = [{"id": _CALL_ID, "type": "function", "function": function} for function in functions]
        return {"role": "assistant", "content": content, "tool_calls": listed}

    def _result(self, tool: str, content: str) -> Message:
        return {"role": "tool", "name": tool, "tool_call_id": _CALL_ID, "content": content}
