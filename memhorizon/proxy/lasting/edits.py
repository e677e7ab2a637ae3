"""Lists, corrects and deletes what is held for a user.

Every edit is one of the journal's messages. The stores are then built again, so nothing that was made from
the old text is left, whatever the store.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from memhorizon.backends.journal.messages import StoredMessage
from memhorizon.backends.stores.common.origins import cited_events, with_words
from memhorizon.backends.stores.common.text import content_words
from memhorizon.core.episode import Event, Note
from memhorizon.core.text.sentences import split_sentences
from memhorizon.proxy.errors import ProxyError
from memhorizon.proxy.lasting.user import UserMemory
from memhorizon.proxy.prompt import note_id, note_words

_NAME_OR_NUMBER = re.compile(r"(?<=\s)[A-Z]\w+|\w*\d\w*")
_LEAST_SHARED_WORDS = 2


def list_messages(memory: UserMemory) -> list[dict[str, Any]]:
    return [_describe(message) for message in _held(memory)]


def list_notes(memory: UserMemory, key: str | None) -> list[dict[str, Any]] | None:
    """Returns None if the stores do not list what they hold."""
    notes = memory.stores.contents(memory.caller(key))
    return None if notes is None else _with_sources(memory, [*_split_unsourced(notes)])


def find_note(memory: UserMemory, key: str | None, wanted: str) -> dict[str, Any]:
    """Looks among the notes that replies were given, and then among those that the stores hold."""
    journal = memory.journal
    reads = (number for number in reversed(range(len(journal.steps))) if journal.steps[number].kind == "read")
    notes = (note for number in reads for note in journal.notes_of(number) or ())
    found = next((note for note in notes if note_id(note) == wanted), None)
    if found is None:
        held = _split_unsourced(memory.stores.contents(memory.caller(key)) or ())
        found = next((note for note in held if note_id(note) == wanted), None)
    if found is None:
        raise ProxyError(404, "unknown_note", "the user has no note with that id")
    return _with_sources(memory, [found])[0]


def edit_note(memory: UserMemory, key: str | None, wanted: str, text: str) -> list[int]:
    """Replaces the words behind a note by `text`, which may be empty. Returns the messages that changed."""
    note = find_note(memory, key, wanted)
    if not note["sources"]:
        raise ProxyError(409, "untraced_note", "no message has this note's words; edit the messages instead")
    words, texts = note_words(note["text"]), {}
    for source in note["sources"]:
        message = memory.journal.messages[source["id"]]
        sentences = split_sentences(message.event.text)
        is_quoted = [bool(each.strip()) and (each.strip() in words or words in each) for each in sentences]
        if message.event.calls or not any(is_quoted):  # a model's own wording may rest on all of the message
            texts[message.id] = text
        else:
            first = is_quoted.index(True)
            kept = ["" if quoted else each for each, quoted in zip(sentences, is_quoted, strict=True)]
            kept[first] = text and sentences[first].replace(sentences[first].strip(), text)
            texts[message.id] = "".join(kept).strip()
        text = ""  # the correction stands once
    return _apply(memory, texts)


def edit_message(memory: UserMemory, wanted: int, text: str) -> list[int]:
    if not 0 <= wanted < len(memory.journal.messages):
        raise ProxyError(404, "unknown_message", "the user has no message with that id")
    return _apply(memory, {wanted: text})


def _apply(memory: UserMemory, texts: dict[int, str]) -> list[int]:
    journal = memory.journal
    texts = _without_repeats(_held(memory), texts) | texts
    for number, text in texts.items():
        message = journal.messages[number]
        event = replace(message.event, text=text, calls=())
        journal.put_message(replace(message, event=event, edited=True))
    memory.stores.forget_from(min(map(journal.first_step_of, texts)))
    journal.commit_deletion()
    return sorted(texts)


def _without_repeats(messages: Sequence[StoredMessage], texts: dict[int, str]) -> dict[int, str]:
    """Returns new texts for the later replies and tool results that repeat what `texts` take out.

    They are known by the removed words that the user has said nowhere else.
    """
    said = (texts.get(each.id, each.event.text) for each in messages if each.event.role == "user")
    still_said = {word for text in (*said, *texts.values()) for word in content_words(text)}
    removed = []
    for sentence in (s for each in messages if each.id in texts for s in split_sentences(each.event.text)):
        if words := set(content_words(sentence)) - still_said:
            removed.append(
                (words, words.intersection(content_words(" ".join(_NAME_OR_NUMBER.findall(sentence)))))
            )

    def repeats(text: str) -> bool:
        own = set(content_words(text))
        return any(
            own & names or len(own & words) >= min(_LEAST_SHARED_WORDS, len(words))
            for words, names in removed
        )

    changed = {}
    for message in messages:
        event = message.event
        if message.id > min(texts) and event.role != "user" and repeats(event.text):
            sentences = [] if event.calls or event.role == "tool" else split_sentences(event.text)
            if (
                kept := "".join(each for each in sentences if not repeats(each)).strip()
            ) != event.text.strip():
                changed[message.id] = kept
    return changed


def _held(memory: UserMemory) -> list[StoredMessage]:
    return [message for message in memory.journal.messages if not message.is_deleted]


def _split_unsourced(notes: Sequence[Note]) -> Iterator[Note]:
    """A summary is listed by its sentences, so that one can be deleted."""
    for note in notes:
        yield from (
            [note] if note.sources else (Note(s.strip()) for s in split_sentences(note.text) if s.strip())
        )


def _with_sources(memory: UserMemory, notes: Sequence[Note]) -> list[dict[str, Any]]:
    messages = {message.event.id: message for message in _held(memory)}
    is_cited = [any(source in messages for source in note.sources) for note in notes]
    said = [] if all(is_cited) else with_words([message.event for message in messages.values()])
    described = []
    for note, cited in zip(notes, is_cited, strict=True):
        sources = note.sources if cited else _traced_sources(note, said)
        found = [_describe(messages[source]) for source in dict.fromkeys(sources) if source in messages]
        described.append({"id": note_id(note), "text": note.text.strip(), "cited": cited, "sources": found})
    return described


def _traced_sources(note: Note, said: Sequence[tuple[Event, set[str]]]) -> Iterator[str]:
    """Yields the messages that have a note's words. The user's count apart, since a reply may repeat them."""
    groups = [[pair for pair in said if (pair[0].role == "user") == by_user] for by_user in (True, False)]
    for sentence in filter(content_words, split_sentences(note_words(note.text))):
        yield from (event.id for group in groups if group for event in cited_events(sentence, group))


def _describe(message: StoredMessage) -> dict[str, Any]:
    event = message.event
    place = {
        "id": message.id,
        "conversation": event.conversation,
        "time": event.time and event.time.isoformat(),
    }
    return place | {"role": event.role, "text": event.text, "edited": message.edited}
