"""Keeps a memory for each conversation, and tells conversations apart although no client names them."""

import time
from concurrent.futures import Future, wait
from dataclasses import replace

from memhorizon.core.episode import Note
from memhorizon.proxy.chat import ChatRequest, query_of, user_of
from memhorizon.proxy.errors import ProxyError
from memhorizon.proxy.messages import media_of
from memhorizon.proxy.prompt import NOTES_HEADER, Prompt, PromptBuilder
from memhorizon.proxy.resources import CLOSING_SECONDS, Caller, OpenStores, SharedResources, StoreThread


class ConversationMemory:
    """The stores of one conversation that has no lasting memory."""

    def __init__(self, shared: SharedResources, caller: Caller, owner: object) -> None:
        self.thread = StoreThread()
        self.owner = owner  # the client's key and the user
        self.failure: ProxyError | None = None  # after one, what the stores hold is unknown
        self.has_ended = False
        self._shared, self._caller = shared, caller
        self._prompts = PromptBuilder(shared)
        self._stores: OpenStores | None = None
        self._notes: list[Note] = []  # for the latest request, in case it comes again
        self._asked = self._written = 0  # the messages of that request, and those that the stores have
        self._ends: list[int] = []  # the messages before which a conversation ended
        self._last_used = time.monotonic()

    def prepare(self, chat: ChatRequest) -> Prompt:
        """`chat` repeats or continues the request before it."""
        if not self.failure and self._asked < len(chat.events):
            is_idle = time.monotonic() - self._last_used >= self._shared.idle_seconds
            if self._asked and (self.has_ended or is_idle):  # after the reply to the last request
                self._ends.append(self._asked + (chat.events[self._asked].role == "assistant"))
            try:
                with self._shared.using_stores(self.close), self._shared.lock:
                    self._read_and_write(chat)
            except Exception as error:
                self.failure = self._shared.failure(error)
            self._asked, self._last_used, self.has_ended = len(chat.events), time.monotonic(), False
        if self.failure:
            raise self.failure
        return self._prompts.build(chat, self._notes, (), [event.time for event in chat.events])

    def close(self) -> None:
        stores, self._stores, self._written = self._stores, None, 0
        if stores:
            stores.close()

    def _read_and_write(self, chat: ChatRequest) -> None:
        """As in a run, the stores are read before the question is written to them."""
        self._stores = stores = self._stores or OpenStores(self._shared, self._caller)
        self._write(stores, chat, chat.question)
        stores.metered.flush()
        self._notes = stores.read(query_of(chat.events[chat.question]))
        self._write(stores, chat, len(chat.events))

    def _write(self, stores: OpenStores, chat: ChatRequest, end: int) -> None:
        for index in range(self._written, end):
            self._shared.check_running()
            if chat.is_spoken(index):
                stores.write(replace(chat.events[index], conversation=sum(at <= index for at in self._ends)))
            if media := len(media_of(chat.history[index])):
                self._shared.costs.add(parts_not_stored=media)
            if index + 1 in self._ends:
                stores.metered.end_conversation()
        self._written = end


class ConversationIndex:
    """An LRU cache of memories, keyed by the hash of the request that each saw last.

    A request that continues one moves its memory to a new hash. So when two conversations start alike and
    then diverge, one takes the stores and the other gets new ones. Only the event loop uses the cache.
    """

    def __init__(self, shared: SharedResources, capacity: int) -> None:
        self._shared = shared
        self._capacity = capacity
        self._live: dict[bytes, ConversationMemory] = {}  # the least recently used comes first
        self._closing: list[Future[None]] = []

    async def prepare(self, chat: ChatRequest, key: str, authorization: str | None) -> Prompt:
        """`key` is that for the upstream, and `authorization` the client's own."""
        if not chat.history:
            return Prompt(chat.fixed, {NOTES_HEADER: ""})
        owner = authorization, user_of(chat.body)
        memory = self._live[chat.hashes[-1]] = self._pop_match(chat) or self._create(chat, key, owner)
        return await memory.thread.run(lambda: memory.prepare(chat))

    def end(self, authorization: str | None, user: str) -> bool:
        """Ends a user's conversations. Returns False if they have none."""
        own = [memory for memory in self._live.values() if memory.owner == (authorization, user)]
        for memory in own:
            memory.has_ended = True
        return bool(own)

    def close(self) -> None:
        for prefix in list(self._live):
            self._evict(prefix)
        wait(self._closing, CLOSING_SECONDS)

    def _pop_match(self, chat: ChatRequest) -> ConversationMemory | None:
        for prefix in [prefix for prefix, memory in self._live.items() if memory.failure]:
            self._evict(prefix)
        # A prefix that holds the question is no match, unless it is the whole: its stores have seen it.
        prefixes = chat.hashes[-1], *reversed(chat.hashes[: chat.question])
        return next((self._live.pop(prefix) for prefix in prefixes if prefix in self._live), None)

    def _create(self, chat: ChatRequest, key: str, owner: object) -> ConversationMemory:
        if len(self._live) >= self._capacity:
            idle = next((prefix for prefix, memory in self._live.items() if not memory.thread.busy), None)
            if idle is None:
                text = f"all {self._capacity} conversations are busy; try again, or raise --max-conversations"
                raise ProxyError(429, "too_many_conversations", text, {"Retry-After": "1"})
            self._evict(idle)
            self._shared.costs.add(evictions=1)
        # A reply before any question is a greeting, and no sign of an earlier request.
        is_rebuild = any(event.role != "assistant" for event in chat.events[: chat.question])
        self._shared.costs.add(conversations=1, rebuilds=int(is_rebuild))
        return ConversationMemory(self._shared, Caller(chat.body["model"], key), owner)

    def _evict(self, prefix: bytes) -> None:
        memory = self._live.pop(prefix)
        self._closing = [
            *(each for each in self._closing if not each.done()),
            memory.thread.close(memory.close),
        ]
