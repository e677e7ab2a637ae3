"""Splits text in any script into words and search terms, and finds whole values in it.

It uses the `regex` package, since `re` knows no scripts, and breaks a word at each combining mark.
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

import regex

# Scripts that put no space between words, or (Korean) none between a word and its particles.
_SYLLABIC = r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}"
_UNSPACED = rf"[\w&&[{_SYLLABIC}\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}]--\p{{Inherited}}]"
_SPACED = rf"[\w--{_UNSPACED}]"
_RUN = regex.compile(rf"({_UNSPACED}+)|{_SPACED}+", regex.V1)
_ASCII_WORD = re.compile(r"\w+")  # the same words as `_RUN` finds, several times as fast
_CHARACTER = regex.compile(r".\p{M}*")
_SYLLABLE = regex.compile(rf"[[{_SYLLABIC}]--\p{{Hiragana}}--\p{{scx=Katakana}}]", regex.V1)
NOT_LATIN = regex.compile(r"[\p{L}--\p{Latin}]", regex.V1)
_INVISIBLE = regex.compile(r"[\p{Cf}\p{Variation_Selector}\N{ARABIC TATWEEL}]")
_DIGIT = regex.compile(r"[\d--[0-9]]", regex.V1)
# Marks that writers often leave out. In Indic scripts and Thai, marks are vowels, and stay.
_ACCENT = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Cyrillic}\p{Arabic}\p{Hebrew}])\p{Mn}+")
_LETTER_VARIANTS = str.maketrans("ıøłđىیکة", "ioldييكه")  # noqa: RUF001
_HAN_NUMERAL = "[〇零一二两三四五六七八九十百千万萬億亿]"
_KATAKANA = r"[\p{Katakana}ー]"
_CLITICS = "(?:[وف]?[بلك]?|[ובלמהשכ]{0,2})"  # "and", "in", "to" and the like, in Arabic and Hebrew


def normalize(text: str) -> str:
    """Returns the text in one case, width and composition, with ASCII digits and no invisible characters."""
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).casefold()
    return str(_DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0], digit[0])), text))


def split_words(text: str) -> list[str]:
    """Returns the normalized words. In a script without spaces, each two neighbouring characters are one."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    return [
        word
        for run in _RUN.finditer(normalize(text))
        for word in (_ngrams(_CHARACTER.findall(run[0]), 2) if run[1] else [run[0]])
    ]


def search_terms(text: str) -> list[str]:
    """Returns the words, and the looser forms by which a search should also find them.

    These are a word without its accents, single Chinese characters and Korean syllables, and the character
    trigrams of words in other non-Latin scripts, which match across inflections without a stemmer.
    """
    return [*split_words(text), *(() if text.isascii() else _looser_forms(normalize(text)))]


def _looser_forms(text: str) -> Iterator[str]:
    for run in _RUN.finditer(text):
        if run[1]:
            yield from _SYLLABLE.findall(run[0]) if len(run[0]) > 1 else ()
            continue
        bare = _ACCENT.sub("", unicodedata.normalize("NFD", run[0])).translate(_LETTER_VARIANTS)
        if (bare := unicodedata.normalize("NFC", bare)) != run[0]:
            yield bare
        if len(bare) > 3 and NOT_LATIN.match(bare):
            yield from _ngrams(list(bare), 3)


def _ngrams(characters: list[str], size: int) -> list[str]:
    return ["".join(characters[start : start + size]) for start in range(max(1, len(characters) - size + 1))]


def mentions(text: str, value: str) -> bool:
    """Returns whether the text has the value on its own, in any case, width or composition."""
    return bool(whole_value_pattern(normalize(value)).search(normalize(text)))


def whole_value_pattern(value: str) -> Any:
    """Returns a case-insensitive pattern for the value on its own: 5 is not in 15, nor in 1.5.

    To match other widths and compositions, `normalize` both the value and the text, as `mentions` does.
    """
    before, after = _word_character(value[:1]), _word_character(value[-1:])
    clitics = _CLITICS if regex.match(r"[\p{Arabic}\p{Hebrew}]", value) else ""
    before += r"|\d[.,:]" if value[:1].isdigit() else ""
    after += r"|[.,:]\d" if value[-1:].isdigit() else ""
    pattern = rf"(?<!{before}){clitics}{regex.escape(value)}(?!{after}|\p{{M}})"
    return regex.compile(pattern, regex.I | regex.V1)


def _word_character(edge: str) -> str:
    """Returns a pattern for what would make a longer word of a value that starts or ends in `edge`."""
    for kind in (_HAN_NUMERAL, _KATAKANA):
        if regex.match(kind, edge):
            return kind
    return "(?!)" if regex.match(_UNSPACED, edge, regex.V1) else _SPACED
