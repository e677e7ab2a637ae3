"""MemGPT (Packer et al., arXiv 2310.08560), with our own prompts.

In the paper one model both manages memory and replies. Here the memory model manages, and the reader gets
the core memory, the summary and the search results as notes. The model writes only at a warning, and it
gets another step after each search or failed call without asking for a heartbeat.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Annotated, ClassVar, Self

from pydantic import Field

from memhorizon.backends.stores.common.batching import check_may_write, format_events
from memhorizon.backends.stores.common.options import Count, ReplyTokens
from memhorizon.backends.stores.common.origins import trace_record
from memhorizon.backends.stores.common.record_index import (
    DEFAULT_EMBEDDING_MODEL,
    RecordIndex,
    Search,
    best_first,
)
from memhorizon.backends.stores.common.records import Record, fit_notes
from memhorizon.backends.stores.common.replies import whole_lines
from memhorizon.backends.stores.common.text import content_words, split_chunks, split_if_long
from memhorizon.backends.stores.compaction import Compaction
from memhorizon.backends.stores.memgpt import prompts
from memhorizon.backends.stores.memgpt.main_context import MainContext, ToolError
from memhorizon.core.budget import Budget
from memhorizon.core.episode import Event
from memhorizon.core.errors import require
from memhorizon.core.reader import Messages
from memhorizon.core.store import Note, Query, Services, Store
from memhorizon.core.suite.registry import store

PARSE_FAILURES = "lines of its model that called none of its tools"
_RECALL_CHARS = 240  # a longer sentence becomes several records
_QUERY_TOKENS = 48


@store("memgpt")
@dataclass
class MemGPT(Store):
    """MemGPT: a model edits a core memory and an archive when the window fills, and searches for a reply."""

    cites: ClassVar[bool] = False  # the summary names no events
    write_cost: ClassVar[float] = 10

    core_tokens: ReplyTokens | None = None  # by default a third of what a read may add
    summary_tokens: Annotated[ReplyTokens, Field(ge=2)] | None = None  # by default a quarter
    warn_at: Annotated[float, Field(gt=0.5, le=1)] = 0.7  # the share of the window at which the model saves
    steps: Count = 3  # the most replies of the model to one warning or one question
    k: Count = 4  # results on a page
    search: Search = "embedding"  # of the archive; messages are searched by BM25
    embedding_model: str = DEFAULT_EMBEDDING_MODEL

    _contexts: dict[str | None, MainContext] = field(
        default_factory=lambda: defaultdict(MainContext), init=False
    )

    def check(self, budget: Budget) -> None:
        check_may_write(budget)
        require(
            budget.read_model_tokens != 0,
            "it searches with a model, and read_model_tokens is 0; raise read_model_tokens",
        )
        require(
            budget.read_tokens is None or sum(self._limits(budget)) < budget.read_tokens,
            "core_tokens and summary_tokens leave no room for search results; raise read_tokens",
        )

    def embedding_models(self) -> Sequence[str]:
        return () if self.search == "bm25" else (self.embedding_model,)

    def open(self, services: Services) -> None:
        super().open(services)
        self._recall = RecordIndex("bm25", self.embedding_model, services)
        self._archive = RecordIndex(self.search, self.embedding_model, services)
        self._summary = Compaction(note_tokens=self._limits(services.budget)[1])
        self._summary.open(services)

    def write(self, event: Event) -> None:
        for text in split_chunks(event.text, _RECALL_CHARS):
            self._recall.add(
                Record(text, (event.id,), event.role, event.time if event.role else None, event.user)
            )
        budget, context = self.services.budget, self._contexts[event.user]
        capacity = max(2, budget.window - (budget.read_tokens or 0))
        # A long message is queued in parts, so that the model's prompt stays near the window's size.
        max_chars = max(_RECALL_CHARS, 2 * capacity)
        texts = split_if_long(event.text, max_chars)
        for text in filter(str.strip, texts):
            context.queue.append(
                (replace(event, text=text), self.services.count(f"{event.role or ''} {text}"))
            )
            if context.queued_tokens >= self.warn_at * capacity and not context.warned:
                self._warn(context, event.user)
            if context.queued_tokens >= capacity:
                self.services.tally("flushes")
                self._summary.process(context.evict(keep_tokens=capacity / 2))

    def flush(self) -> None:
        self._recall.flush()
        self._archive.flush()

    def forget(self, event_id: str) -> None:
        self._recall.forget(event_id)
        self._archive.forget(event_id)
        self._summary.forget(event_id)
        for context in self._contexts.values():
            context.forget(event_id)

    def fork(self) -> Self:
        return self

    def read(self, query: Query, max_tokens: int) -> list[Note]:
        core = [line for user, each in self._contexts.items() if query.may_see(user) for line in each.core]
        summary = self._summary.read(query, self._limits(self.services.budget)[1])
        notes = [*summary, *(line.note("") for line in core)]
        room = max_tokens - sum(self.services.count(note.text) for note in notes)
        messages = prompts.for_search(_texts(core), _texts(summary), query.text)
        return notes + fit_notes(self._search(query, messages), query, room, self.services)

    def contents(self) -> list[Note]:
        core = (line for context in self._contexts.values() for line in context.core)
        records = (*self._recall.records, *self._archive.records, *core)
        return [record.note() for record in records] + self._summary.contents()

    def _limits(self, budget: Budget) -> tuple[int, int]:
        """Returns the tokens of the core memory, and those of the summary."""
        room = budget.read_tokens or budget.window // 4
        return self.core_tokens or room // 3, self.summary_tokens or max(2, room // 4)

    def _warn(self, context: MainContext, user: str | None) -> None:
        """Tells the model of the memory pressure, and makes its calls. It may correct those that fail."""
        context.warned, summary = True, self._summary.sentences(user)
        self.services.tally("memory pressure warnings")
        text = format_events([event for event, _ in context.queue])
        messages = prompts.for_pressure(_texts(context.core), _texts(summary), text)
        done: set[prompts.ToolCall] = set()  # a model that corrects one call may repeat the others
        for _ in range(self.steps):
            reply = self.services.fill(messages, 2 * context.queued_tokens + 16, prompts.WRITE_CALLS)
            errors = []
            for line in dict.fromkeys(whole_lines(reply)):
                try:
                    call = self._parse(line, prompts.APPEND, prompts.REPLACE, prompts.INSERT)
                    if call and call not in done:
                        self._save(call, context, summary)
                        done.add(call)
                except ToolError as error:
                    errors.append(f"{line} failed: {error}")
                    self.services.log("rejected", line, str(error))
            if not errors or any(each["content"] == reply.text for each in messages[4::2]):
                return  # a model that repeats a failed reply would go on doing so
            messages = prompts.with_result(messages, reply.text, "\n".join(errors))

    def _parse(self, line: str, *tools: str) -> prompts.ToolCall | None:
        if prompts.is_done(line):
            return None
        if (call := prompts.parse_call(line)) and call.name in tools:
            return call
        self.services.tally(PARSE_FAILURES, fault=True)
        raise ToolError(f"it is no call to {' or '.join(tools)}")

    def _save(self, call: prompts.ToolCall, context: MainContext, summary: list[Note]) -> None:
        events, core, text = [event for event, _ in context.queue], context.core, call.texts[-1]
        shown = [*summary, *(Note(line.text, line.sources + line.origins) for line in core)]
        limit, count = self._limits(self.services.budget)[0], self.services.count
        if call.name == prompts.REPLACE:
            at = context.find_line(call.texts[0])
            text = core[at].text.replace(call.texts[0], text) if content_words(text) else ""
            changed = [trace_record(text, events, shown)] if text else []
            context.set_core([*core[:at], *changed, *core[at + 1 :]], limit, count)
        elif text in prompts.EXAMPLE_FACTS and "Edgar" not in format_events(events):
            return
        elif call.name == prompts.APPEND:
            if text in _texts(core):
                return
            context.set_core([*core, trace_record(text, events, shown)], limit, count)
        else:
            record = trace_record(text, events, shown)
            if any((each.text, each.sources) == (text, record.sources) for each in self._archive.records):
                return  # a message can be in the queue at two warnings
            self._archive.add(record)
        self.services.log(call.name, text)
        self.services.tally("facts written")

    def _search(self, query: Query, messages: Messages) -> list[Record]:
        """Lets the model search until it is done. Returns the first result of each page, then the second."""
        pages: dict[prompts.ToolCall, list[Record]] = {}
        for _ in range(self.steps):
            reply = self.services.fill(messages, _QUERY_TOKENS, prompts.SEARCH_CALL)
            line = next(iter(whole_lines(reply)), "")
            try:
                call = self._parse(line, prompts.RECALL_SEARCH, prompts.ARCHIVE_SEARCH)
            except ToolError as error:
                messages = prompts.with_result(messages, reply.text, str(error))
                continue
            if call is None or call in pages:
                break
            index = self._recall if call.name == prompts.RECALL_SEARCH else self._archive
            ranked = best_first(index.scores(replace(query, text=call.texts[0])))
            pages[call] = [index.records[at] for at in ranked[(call.page - 1) * self.k :][: self.k]]
            self.services.log(call.name, call.texts[0], f"page {call.page}")
            self.services.tally("searches")
            result = "\n".join(record.note().text for record in pages[call]) or "Nothing was found."
            messages = prompts.with_result(messages, line, f"Results:\n{result}")
        return [*dict.fromkeys(filter(None, (each for row in zip_longest(*pages.values()) for each in row)))]


def _texts(items: Sequence[Note | Record]) -> list[str]:
    return [item.text for item in items]
