"""Separates a reasoning model's thinking from its answer."""

import re

_WORD = r"(?:think|thinking|thought|reasoning)"
_TAG = rf"(?:\w+[:_])?{_WORD}(?::\w+)?"  # some have a vendor's name, as in <seed:think>

# The markers that open and close the thinking, as patterns. Any closing one ends it, with or without an
# opening one, since some chat templates put that in the prompt.
_MARKERS = (
    (rf"<{_TAG}>", rf"</{_TAG}>"),  # Qwen, DeepSeek and most others
    # Magistral's. Any other word needs its closing marker, since [Reasoning] may be a heading of the answer.
    (rf"\[THINK\]|\[{_WORD}\](?=[^\[]*\[/{_WORD}\])", rf"\[/{_WORD}\]"),
    (r"◁think▷", r"◁/think▷"),  # Kimi
    (r"<\|start_thinking\|>", r"<\|end_thinking\|>"),  # Command
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),  # OpenThinker
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),  # Apertus
    (r"<\|channel>thought", r"<channel\|>"),  # Gemma 4
    # gpt-oss's harmony channels, with their special tokens and without.
    (
        r"<\|channel\|>analysis",
        r"<\|end\|>\s*<\|start\|>assistant|<\|channel\|>final[^{}\n]{0,40}?<\|message\|>",
    ),
    (r"\A(?-i:analysis(?=[A-Z]))", r"(?-i:assistantfinal)"),
)
_OPENING, _CLOSING = ("|".join(each) for each in zip(*_MARKERS, strict=True))
_MARKER = re.compile(rf"(?P<opening>{_OPENING})|{_CLOSING}", re.I)
_ANSWER_TOKENS = re.compile(r"<\|(?:(?:start|end)_response|(?:begin|end)_of_solution|return)\|>", re.I)


def strip_reasoning(text: str) -> str:
    """Returns the answer alone: what follows the thinking, or else what came before it."""
    answer, start, thinking = "", 0, False
    for marker in _markers(text):
        before = text[start : marker.start()]
        if marker["opening"] and not thinking and before.strip() not in ("", "<|start|>assistant"):
            answer = before
        start, thinking = marker.end(), bool(marker["opening"])
    if not thinking and text[start:].strip():
        answer = text[start:]
    answer = _ANSWER_TOKENS.sub("", answer)
    return answer.lstrip() if start else answer or text


def ends_in_reasoning(text: str) -> bool:
    """Returns whether the reply stops inside its thinking, and so was cut."""
    markers = _markers(text)
    return bool(markers and markers[-1]["opening"])


def _markers(text: str) -> list[re.Match[str]]:
    return [marker for marker in _MARKER.finditer(text) if not _is_mention(marker)]


def _is_mention(marker: re.Match[str]) -> bool:
    """Returns whether a marker is a word in a sentence, as in "use a <think> tag"."""
    start, end = marker.span()
    around = marker.string[max(0, start - 2) : start] + "_" + marker.string[end : end + 2]
    quoted = re.fullmatch(r"[^`]?`_`[^`]?", around)
    return bool(quoted or (marker["opening"] and re.match(r"(\w |.[\"'])_[ .,;?\"']", around)))
