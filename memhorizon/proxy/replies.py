"""Reads the assistant's message from a completion, or from the chunks of a stream."""

from typing import Any

from memhorizon.backends.models.endpoint.chat.messages import Message
from memhorizon.backends.models.endpoint.usage import as_object


def first_choice(body: dict[str, Any]) -> dict[str, Any]:
    choices = map(as_object, body["choices"]) if isinstance(body.get("choices"), list) else ()
    return next((choice for choice in choices if not choice.get("index")), {})


class StreamedMessage:
    def __init__(self) -> None:
        self._texts: dict[str, list[str]] = {"content": [], "refusal": []}
        self._calls: dict[object, dict[str, list[str]]] = {}

    def add(self, chunk: dict[str, Any]) -> None:
        delta = as_object(first_choice(chunk).get("delta"))
        if isinstance(parts := delta.get("content"), list):  # as Mistral's reasoning models send it
            texts = (part.get("text") for part in map(as_object, parts) if part.get("type") == "text")
            self._texts["content"] += (text for text in texts if isinstance(text, str))
        _collect(delta, self._texts)
        calls = delta.get("tool_calls")
        older = [{"function": delta["function_call"]}] if delta.get("function_call") else []
        for call in map(as_object, calls if isinstance(calls, list) else older):
            # Some servers give each call an id and no index.
            place = str(call.get("index", call.get("id") or next(reversed(self._calls), "")))
            _collect(
                as_object(call.get("function")), self._calls.setdefault(place, {"name": [], "arguments": []})
            )

    def message(self) -> Message:
        calls = [{"id": "", "function": _joined(parts)} for parts in self._calls.values()]
        return {"role": "assistant", **_joined(self._texts), "tool_calls": calls}


def _collect(fields: dict[str, Any], parts: dict[str, list[str]]) -> None:
    for name, own in parts.items():
        if isinstance(piece := fields.get(name), str):
            own.append(piece)


def _joined(parts: dict[str, list[str]]) -> dict[str, str]:
    return {name: "".join(own) for name, own in parts.items()}
