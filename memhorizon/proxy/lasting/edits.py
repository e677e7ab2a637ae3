"""Lists, corrects and deletes what is held for a user.

Every edit is one of the journal's messages. The stores are then built again, so nothing that was made from
the old text is left, whatever the store.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from memhorizon.backends.journal.messages import StoredMessage
from memhorizon.backends.stores.common.origins import cited_events, with_words
from memhorizon.backends.stores.common.text import content_words
from memhorizon.core.episode import Event, Note
from memhorizon.core.text.sentences import split_sentences
from memhorizon.proxy.errors import ProxyError
from memhorizon.proxy.lasting.matching import is_distinctive
from memhorizon.proxy.lasting.repeats import Repeats
from memhorizon.proxy.lasting.user import UserMemory
from memhorizon.proxy.prompt import note_id, note_words

# The ids of the messages that an edit has `changed`, and of the `similar` ones that it has left.
Outcome = dict[str, list[int]]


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


def edit_note(memory: UserMemory, key: str | None, wanted: str, text: str) -> Outcome:
    """Replaces the words behind a note by `text`, which may be empty."""
    note = find_note(memory, key, wanted)
    if not note["sources"]:
        raise ProxyError(409, "untraced_note", "no message has this note's words; edit the messages instead")
    first, *others = (memory.journal.messages[source["id"]] for source in note["sources"])
    words = note_words(note["text"])
    texts = {each.id: _with_words_replaced(each.event, words, "") for each in others}
    return _apply(memory, texts | {first.id: _with_words_replaced(first.event, words, text)})


def edit_message(memory: UserMemory, wanted: int, text: str) -> Outcome:
    if not 0 <= wanted < len(memory.journal.messages):
        raise ProxyError(404, "unknown_message", "the user has no message with that id")
    return _apply(memory, {wanted: text})


def _with_words_replaced(event: Event, words: str, text: str) -> str:
    """Replaces the sentences that a note quotes. One in a model's own words may rest on them all."""
    sentences = split_sentences(event.text)
    quoted = [
        at for at, each in enumerate(sentences) if each.strip() and (each.strip() in words or words in each)
    ]
    if event.calls or not quoted:
        return text
    kept = ["" if at in quoted else each for at, each in enumerate(sentences)]
    if text:
        old = sentences[quoted[0]]
        kept[quoted[0]] = old.replace(old.strip(), text)
    return "".join(kept).strip()


def _with_copies(memory: UserMemory, texts: dict[int, str]) -> dict[int, str]:
    """A regenerated turn writes its question again, and the edit must reach each branch."""
    messages = memory.journal.messages
    by_key = {_copy_key(messages[number], messages): text for number, text in texts.items()}
    keys = ((each.id, _copy_key(each, messages)) for each in _held(memory))
    return {number: by_key[key] for number, key in keys if key in by_key} | texts


def _copy_key(message: StoredMessage, messages: Sequence[StoredMessage]) -> Hashable:
    """Returns what a message shares only with its copies."""
    words = message.digest, message.event.text
    before = None if message.parent is None else messages[message.parent]
    if before and (before.parent is not None or before.request):  # and so is no canned greeting
        return "after", before.id, words
    # A chat's first message has no place to share. A short one, such as "yes", may answer something else.
    return ("first in", message.event.conversation, words) if is_distinctive(message) else message.id


def _apply(memory: UserMemory, texts: dict[int, str]) -> Outcome:
    journal, texts = memory.journal, _with_copies(memory, texts)
    others = [message.event for message in _held(memory) if message.id not in texts]
    old_texts = [journal.messages[number].event.text for number in texts]
    repeats = Repeats(old_texts, texts.values(), others)
    events = [replace(journal.messages[number].event, text=text, calls=()) for number, text in texts.items()]
    events += [new for old in others if old.role != "user" and (new := repeats.without(old)) != old]
    changed = sorted(int(event.id) for event in events)
    for event in events:
        journal.put_message(replace(journal.messages[int(event.id)], event=event, edited=True))
    memory.stores.forget_from(journal.first_step_of(changed[0]))
    memory.commit_edit(repeats)
    digests = {journal.messages[number].digest for number in texts}
    return {
        "changed": changed,
        "similar": [
            each.id
            for each in _held(memory)
            if repeats.may_be_in(each.event.text) or (each.digest in digests and not each.edited)
        ],
    }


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
