"""Notices a server that cuts a long prompt or drops its tools, and says so only in its token count."""

import json
import math
from collections.abc import Callable
from dataclasses import replace

from memhorizon.backends.models.endpoint.chat.messages import SYSTEM_ROLES, prepend_text
from memhorizon.backends.models.endpoint.reply import Reply
from memhorizon.backends.models.endpoint.request import MIN_LIMIT, Request, with_tools_as_text

_MIN_READ = 1023  # Ollama's smallest usual context is 2,048, of which it keeps all or half
_PADDING = "and so on, " * 8  # 24 tokens or more
_SAME_COUNT = 8
_TEMPLATE_TOKENS = 32


class PromptChecks:
    """A low count may only be another tokenizer's, so each suspicion is tested with another request."""

    def __init__(self) -> None:
        self._cut_counts: set[int] = set()
        self._low_ratio = 0.7  # of the server's count to ours; above it, tokenizers explain the gap
        self._whole_ratio = 1.0  # the same, for the last prompt that was shown not to be cut
        self._drops_tools: bool | None = None

    def was_cut(self, request: Request, reply: Reply, send: Callable[[Request], Reply]) -> bool:
        """A prompt that was cut counts the same when it is made longer."""
        read = reply.prompt_tokens
        if not (read and request.tokens and self._is_suspect(request, read, reply.from_ollama)):
            return False
        if read in self._cut_counts:
            return True
        again = send(_padded(request)).prompt_tokens
        if again is None:  # in doubt, a sample is better left out than scored
            return True
        if abs(again - read) < _SAME_COUNT:
            self._cut_counts.add(read)
            return True
        self._low_ratio = min(self._low_ratio, 0.75 * read / request.tokens)
        self._whole_ratio = read / request.tokens
        return False

    def _is_suspect(self, request: Request, read: int, from_ollama: bool) -> bool:
        """Ollama is known to cut, at any length. Other servers may charge for a check, so they get fewer."""
        ratio = read / request.tokens
        near_power_of_two = any((read - offset).bit_count() == 1 for offset in range(-1, 6))
        at_usual_limit = read >= _MIN_READ and near_power_of_two
        if from_ollama:
            return at_usual_limit or (ratio < 1 and not math.isclose(ratio, self._whole_ratio, rel_tol=0.05))
        return read >= _MIN_READ and ratio < (1 if at_usual_limit else self._low_ratio)

    def dropped_tools(self, request: Request, reply: Reply, send: Callable[[Request], Reply]) -> bool:
        """A template that knows no tools leaves them out, so the prompt counts the same without them."""
        read, without = reply.prompt_tokens, request.tokens - len(json.dumps(request.tools)) // 4
        if reply.calls:
            self._drops_tools = False
        if self._drops_tools is None and read and 0.6 * without < read < request.tokens + _TEMPLATE_TOKENS:
            bare = replace(request, tools=[], max_tokens=MIN_LIMIT, aside=True)
            if again := send(bare).prompt_tokens:
                # A server that does not really count would give the same for tools as text too.
                as_text = replace(bare, messages=with_tools_as_text(request))
                longer = send(as_text).prompt_tokens if again == read else 0
                self._drops_tools = None if longer is None else longer > read
        return bool(self._drops_tools and read)


def _padded(request: Request) -> Request:
    """Lengthens the first message after the system's, which is what a server drops first."""
    messages = list(request.messages)
    first = next((at for at, message in enumerate(messages) if message["role"] not in SYSTEM_ROLES), 0)
    messages[first] = prepend_text(messages[first], _PADDING)
    request = replace(request, as_json=bool(request.schema))  # a server may count a schema as prompt
    return replace(request, messages=messages, max_tokens=MIN_LIMIT, aside=True, options=())
