"""The routes that clients use: those of OpenAI's API, the end of a conversation, and the health check."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from memhorizon.backends.journal.folder import UserFile
from memhorizon.backends.models.endpoint.chat.messages import Message
from memhorizon.proxy.access import AccessControl, bearer_token
from memhorizon.proxy.chat import ChatRequest, parse_json, parse_request, user_of
from memhorizon.proxy.conversations import ConversationIndex
from memhorizon.proxy.costs import Costs
from memhorizon.proxy.errors import ProxyError, json_response
from memhorizon.proxy.lasting.index import UserIndex
from memhorizon.proxy.lasting.matching import Attempt
from memhorizon.proxy.lasting.user import UserMemory
from memhorizon.proxy.messages import to_event, validate
from memhorizon.proxy.prompt import Prompt
from memhorizon.proxy.upstream import Headers, OnReply, Upstream

_RETRIED = (408, 409, 429)  # the refusals after which OpenAI's clients send a request again


class ClientRoutes:
    def __init__(
        self,
        access: AccessControl,
        upstream: Upstream,
        conversations: ConversationIndex,
        users: UserIndex | None,
        costs: Costs,
    ) -> None:
        self._access, self._upstream, self._costs = access, upstream, costs
        self._conversations, self._users = conversations, users

    def routes(self) -> list[Route]:
        return [
            Route("/v1/chat/completions", self._complete, methods=["POST"]),
            Route("/v1/conversations/end", self._end_conversation, methods=["POST"]),
            Route("/v1/models", self._list_models),
            Route("/health", self._health),
        ]

    async def _complete(self, request: Request) -> Response:
        self._costs.add(requests=1)
        headers = self._access.authorize(request)
        credentials = json.dumps([request.headers.get("authorization"), headers])
        # A long history takes a while to hash, which must not hold up the streams.
        chat = await asyncio.to_thread(parse_request, await self._access.read_body(request), credentials)
        key = bearer_token(headers.get("authorization", ""))
        headers["content-type"] = "application/json"
        if self._users and chat.history and (user := user_of(chat.body)):
            file = await self._file_of(self._users, user, request)
            return await self._complete_for_user(self._users, file, chat, key, headers, _attempt(request))
        prompt = await self._conversations.prepare(chat, key, request.headers.get("authorization"))
        return await self._send(chat, prompt, headers)

    async def _complete_for_user(
        self,
        users: UserIndex,
        file: UserFile,
        chat: ChatRequest,
        key: str,
        headers: Headers,
        attempt: Attempt,
    ) -> Response:
        turn = await users.run(file, lambda memory: memory.begin_turn(chat, key, attempt), create=True)

        async def on_reply(message: Message) -> None:
            with _unless_unstorable():
                validate(message, "the reply")
                await users.run(file, lambda memory: memory.end_turn(turn, to_event(message, 0, None)))

        response = await self._send(chat, turn.prompt, headers, on_reply)
        if 400 <= response.status_code < 500 and response.status_code not in _RETRIED:
            with _unless_unstorable():
                await users.run(file, lambda memory: memory.withdraw_turn(turn))
        return response

    async def _send(
        self, chat: ChatRequest, prompt: Prompt, headers: Headers, on_reply: OnReply | None = None
    ) -> Response:
        response = await self._upstream.complete(headers, chat.body | {"messages": prompt.messages}, on_reply)
        response.headers.update(prompt.headers)
        return response

    async def _end_conversation(self, request: Request) -> Response:
        self._access.authorize(request)
        if (user := user_of(parse_json(await self._access.read_body(request)))) is None:
            raise ProxyError(400, "invalid_request", "name the user, in user or safety_identifier")
        if not self._users:
            return json_response(
                {"ended": self._conversations.end(request.headers.get("authorization"), user)}
            )
        file = await self._file_of(self._users, user, request)
        ended = file.path.exists() and await self._users.run(file, UserMemory.end_conversation)
        return json_response({"ended": ended})

    async def _list_models(self, request: Request) -> Response:
        return await self._upstream.list_models(self._access.authorize(request))

    async def _health(self, request: Request) -> Response:
        return json_response({"status": "ok"})

    async def _file_of(self, users: UserIndex, user: str, request: Request) -> UserFile:
        authorization = request.headers.get("authorization", "")
        key = bearer_token(authorization) or authorization
        return users.folder.file_of(user, await asyncio.to_thread(self._access.key_id, key, users.folder))


def _attempt(request: Request) -> Attempt:
    retries = request.headers.get("x-stainless-retry-count")  # as OpenAI's clients number their attempts
    return Attempt(request.headers.get("idempotency-key"), None if retries is None else retries != "0")


@contextmanager
def _unless_unstorable() -> Iterator[None]:
    """The client still gets the upstream's reply if that is no message, or if the user was just erased."""
    try:
        yield
    except ProxyError as error:
        if error.status >= 500:
            raise
