"""The routes under /memory, which show, correct and delete what is held. They have a key of their own."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from memhorizon.backends.journal.folder import UserFile
from memhorizon.backends.journal.messages import conversation_records, list_users
from memhorizon.backends.models.endpoint.chat.messages import to_utf8
from memhorizon.proxy.access import AccessControl
from memhorizon.proxy.chat import parse_json, read_request, user_name
from memhorizon.proxy.errors import ProxyError, expect, json_response
from memhorizon.proxy.lasting import edits
from memhorizon.proxy.lasting.index import UserIndex
from memhorizon.proxy.lasting.user import UserMemory

CLIENT_KEY = "x-client-key"


class MemoryRoutes:
    def __init__(self, users: UserIndex, access: AccessControl) -> None:
        self._users, self._access = users, access

    def routes(self) -> list[Route]:
        handlers: list[tuple[str, str, Callable[[Request], Awaitable[object]]]] = [
            ("GET", "users", self._list_users),
            ("DELETE", "users", self._erase),
            ("GET", "export", self._export),
            ("GET", "notes", self._list_notes),
            ("GET", "notes/{id}", self._get_note),
            ("PUT DELETE", "notes/{id}", self._edit_note),
            ("GET", "messages", self._list_messages),
            ("POST", "messages", self._add_messages),
            ("PUT DELETE", "messages/{id:int}", self._edit_message),
        ]
        return [
            Route(f"/memory/{path}", self._guarded(handler), methods=methods.split())
            for methods, path, handler in handlers
        ]

    def _guarded(
        self, handler: Callable[[Request], Awaitable[object]]
    ) -> Callable[[Request], Awaitable[Response]]:
        async def route(request: Request) -> Response:
            self._access.authorize_admin(request)
            result = await handler(request)
            return result if isinstance(result, Response) else json_response(result)

        return route

    async def _list_users(self, request: Request) -> object:
        return {"users": await asyncio.to_thread(lambda: list(list_users(self._users.folder)))}

    async def _erase(self, request: Request) -> object:
        await self._users.erase(await self._file(request))
        return {"erased": True}

    async def _export(self, request: Request) -> object:
        is_one = "user" in request.query_params
        paths = [(await self._file(request)).path] if is_one else self._users.folder.user_paths()

        def lines() -> Iterator[str]:
            for path in paths:
                yield "".join(f"{json.dumps(record)}\n" for record in conversation_records(path))

        return StreamingResponse(lines(), media_type="application/jsonl")

    async def _list_notes(self, request: Request) -> object:
        return {
            "notes": await self._run(request, lambda memory: edits.list_notes(memory, self._key(request)))
        }

    async def _get_note(self, request: Request) -> object:
        wanted = request.path_params["id"]
        return await self._run(request, lambda memory: edits.find_note(memory, self._key(request), wanted))

    async def _edit_note(self, request: Request) -> object:
        key, wanted, text = self._key(request), request.path_params["id"], await self._new_text(request)
        return await self._run(request, lambda memory: edits.edit_note(memory, key, wanted, text))

    async def _list_messages(self, request: Request) -> object:
        return {"messages": await self._run(request, edits.list_messages)}

    async def _add_messages(self, request: Request) -> object:
        body = parse_json(await self._access.read_body(request))
        chat = await asyncio.to_thread(read_request, body, "", is_import=True)
        expect(isinstance(ends := body.get("end", True), bool), "end must be true or false")

        def add(memory: UserMemory) -> None:
            memory.add_messages(chat)
            if ends:
                memory.end_conversation()

        await self._users.run(await self._file(request, may_be_new=True), add, create=True)
        return {"added": len(chat.spoken)}

    async def _edit_message(self, request: Request) -> object:
        wanted, text = request.path_params["id"], await self._new_text(request)
        return await self._run(request, lambda memory: edits.edit_message(memory, wanted, text))

    async def _run(self, request: Request, task: Callable[[UserMemory], Any]) -> Any:
        return await self._users.run(await self._file(request), task)

    async def _new_text(self, request: Request) -> str:
        if request.method == "DELETE":
            return ""
        text = parse_json(await self._access.read_body(request)).get("text")
        expect(isinstance(text, str) and text.strip(), "text is missing; give the corrected words")
        return to_utf8(str(text).strip())

    def _key(self, request: Request) -> str | None:
        """Returns the key for the stores' model calls."""
        return self._access.upstream_key or (None if self._access.key else request.headers.get(CLIENT_KEY))

    async def _file(self, request: Request, *, may_be_new: bool = False) -> UserFile:
        """Finds the user. Their client's key, or its id, is needed only if several keys have that name."""
        folder, user = self._users.folder, user_name(request.query_params.get("user"))
        if user is None:
            raise ProxyError(400, "invalid_request", "name the user, as in ?user=ann")
        files, key_id = folder.files_of(user), request.query_params.get("key_id")
        if key_id is None and (CLIENT_KEY in request.headers or (may_be_new and not files)):
            expect(
                self._access.key or CLIENT_KEY in request.headers,
                "a new user needs the header X-Client-Key, with the key that their requests will have",
            )
            key_id = await asyncio.to_thread(self._access.key_id, request.headers.get(CLIENT_KEY, ""), folder)
            if may_be_new:
                return folder.file_of(user, key_id)
        files = [file for file in files if key_id in (None, file.key_id)]
        if not files:
            raise ProxyError(404, "unknown_user", "nothing is held for that user")
        if len(files) > 1:
            ids = ", ".join(file.key_id for file in files)
            raise ProxyError(409, "ambiguous_user", f"several client keys have that user; give key_id: {ids}")
        return files[0]
