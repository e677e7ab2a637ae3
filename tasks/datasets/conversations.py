"""Reads a user's own conversations, with questions about them, as docs/guides/own-data.md describes."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator

from memhorizon.core.errors import InputError, error_context, require, require_known
from memhorizon.core.tools import Call
from memhorizon.tasks.datasets.dates.file_dates import ReadTime
from memhorizon.tasks.datasets.history import (
    CallQuestion,
    Conversation,
    FileHistory,
    GoldQuestion,
    Repairs,
    history_cluster,
)
from memhorizon.tasks.datasets.io.fields import (
    AnswerText,
    Fields,
    Name,
    Names,
    Text,
    as_list,
    clean_name,
    count_unread,
    fold,
    is_empty,
    validate_record,
)
from memhorizon.tasks.datasets.io.tool_lists import read_tools
from memhorizon.tasks.datasets.messages.log import Log, read_logs
from memhorizon.tasks.datasets.messages.message import TIME_FIELDS
from memhorizon.tasks.datasets.messages.parts import read_call
from memhorizon.tasks.datasets.messages.tree import current_branch

CALL_QUESTIONS = "questions that expect a tool call, which `toolargs` asks"
CALL_FIELDS = ("tool_calls", "function_call", "call")  # other names of `tool_call`
_MESSAGE_LISTS = ("messages", "chat_messages", "contents", "turns", "items", "conversations")
_OptionalName = Annotated[Name | None, BeforeValidator(lambda value: None if value == "" else value)]


class _Conversation(Fields):
    synonyms: ClassVar = {
        "time": (*TIME_FIELDS, "started_at", "start_time"),
        "user": ("user_id",),
        "messages": _MESSAGE_LISTS,
        "system": ("system_instruction", "system_prompt", "instructions"),
    }

    time: Any = None
    user: _OptionalName = None
    system: Any = None  # Anthropic and Gemini keep it beside the messages
    messages: list[Any]


def _one_answer(value: object) -> object:
    require(not isinstance(value, list), "if any one of these is right, give them as answers; else join them")
    return value


class _Question(Fields, extra="forbid"):  # a misspelt field would silently change what is measured
    synonyms: ClassVar = {
        "time": TIME_FIELDS,
        "user": ("user_id",),
        "id": ("question_id",),
        "tool_call": CALL_FIELDS,
    }

    question: Text
    answer: Annotated[AnswerText | None, BeforeValidator(_one_answer)] = None
    answers: Annotated[list[AnswerText], BeforeValidator(as_list)] = []  # noqa: RUF012
    tool_call: Annotated[list[Any], BeforeValidator(as_list)] = []  # noqa: RUF012
    evidence: Names = []  # noqa: RUF012
    id: _OptionalName = None
    type: Name = "question"
    time: Any = None
    user: _OptionalName = None
    options: list[Name] = []  # noqa: RUF012
    lead: str = ""


class _Record(Fields):
    synonyms: ClassVar = {"conversations": ("sessions", "messages"), "user": ("user_id",)}

    id: Name
    user: _OptionalName = None
    conversations: list[Any]
    questions: list[_Question]
    tools: Any = None


def read_history(raw: dict[str, Any], repairs: Repairs, read_time: ReadTime) -> FileHistory:
    record = validate_record(_Record, raw)
    record.count_unread("records", repairs)
    logs = _find_logs(record, repairs, read_time)
    asked_at = [
        None if is_empty(item.time) else read_time(f"questions[{index}].time", item.time)
        for index, item in enumerate(record.questions)
    ]
    has_user = {item.user is not None for item in record.questions}
    require(len(has_user) < 2, "questions: some have a user and some none; give all or none")
    ordered = read_logs(logs, repairs, read_time, asked_at=asked_at, private=True in has_user)
    history = FileHistory(ordered.conversations, (), ordered.places_by_id())
    # A lone message is most often a placeholder, in a file that is only for `score`.
    is_placeholder = sum(map(len, ordered.entries)) <= 1
    cluster = f"record/{record.id}" if is_placeholder else history_cluster(ordered.conversations)
    users = {entry.user for _, entry in ordered.places() if entry.user}

    questions, calls = [], []
    for index, (item, time) in enumerate(zip(record.questions, ordered.asked_at, strict=True)):
        try:
            answers, call = _read_gold(item)
            question = GoldQuestion(
                id=item.id or f"{record.id}/{index}",
                kind=item.type,
                text=item.question,
                time=time,
                answer=answers[0] if answers else None,
                alternatives=answers[1:],
                abstain=not (answers or call),
                evidence=history.find_evidence(item.evidence),
                options=tuple(item.options),
                lead=item.lead,
                user=item.user,
                cluster=cluster,
            )
            check_options(question)
            _check_user(question, users, ordered.conversations)
        except InputError as error:
            raise InputError(f"questions[{index}].{error}") from None
        if call:
            calls.append((question, call))
        else:
            questions.append(question)
    tools = read_tools(record.tools, repairs) if calls and not is_empty(record.tools) else ()
    if calls:
        repairs[CALL_QUESTIONS] += len(calls)
    else:
        count_unread({"tools": record.tools}, "records", repairs)
    expected = tuple(CallQuestion(question, call, tools) for question, call in calls)
    return FileHistory(history.conversations, tuple(questions), history.places, expected)


def _read_gold(item: _Question) -> tuple[tuple[str, ...], Call | None]:
    """Returns the answers of which any is right, or the right call. With neither, abstaining is right."""
    given = [name for name in ("answer", "answers", "tool_call") if getattr(item, name)]
    require(given or "answer" in item.model_fields_set, "answer: it is missing; add it")
    if not item.tool_call:
        answers = [item.answer, *item.answers] if item.answer else item.answers
        return tuple(dict.fromkeys(map(clean_name, answers))), None  # cleaned as its options are
    with error_context("tool_call"):
        require(len(given) == 1, f"it has {given[0]} as well; remove one")
        require(not (item.options or item.lead), "a call takes no options and no lead; remove them")
        return (), read_expected_call(item.tool_call)


def read_expected_call(given: Sequence[Any]) -> Call:
    require(len(given) == 1, "a question expects one call; make a question of each")
    unread: Repairs = Counter()
    call = read_call(given[0], unread).call
    require(call.values is not None, "its arguments are not a JSON object")
    require(not +unread, "it has other fields than a name and arguments; remove them")
    return call


def check_options(question: GoldQuestion) -> None:
    options = question.options
    accepted = {question.answer, *question.alternatives}
    require(not options or accepted <= set(options), "options: the answer is not among them")
    require(len(accepted) == 1 or accepted != set(options), "options: all are right; add a wrong one")
    distinct = len({option.casefold() for option in options})
    require(distinct == len(options) != 1, "options: give two or more, all different")


def _check_user(question: GoldQuestion, users: set[str], conversations: Sequence[Conversation]) -> None:
    """Refuses a question that no store could answer, because stores keep users apart."""
    if question.user is None or question.abstain or not users:
        return
    with error_context("user"):
        require_known("message from the user", [question.user], users)
    for number, index in question.evidence:
        owner = conversations[number].messages[index].user
        require(
            owner in (None, question.user),
            f'evidence: it is from "{owner}", whose memory "{question.user}" cannot see; '
            "for a memory that all users share, give no question a user",
        )


def _find_logs(record: _Record, repairs: Repairs, read_time: ReadTime) -> list[Log]:
    if record.conversations and all(map(_is_message, record.conversations)):  # as in ShareGPT
        return [Log("conversations", record.conversations, None, record.user)]
    logs = []
    for index, given in enumerate(record.conversations):
        field = f"conversations[{index}]"
        require(isinstance(given, dict | list), f"{field}: it should be an object with messages")
        try:
            fields = {"messages": given} if isinstance(given, list) else _follow_branch(given, repairs)
            item = validate_record(_Conversation, fields)
        except InputError as error:
            raise InputError(f"{field}.{error}") from None
        item.count_unread("conversations", repairs)  # one may be a misspelt time
        time = None if is_empty(item.time) else read_time(f"{field}.time", item.time)
        logs.append(Log(f"{field}.messages", item.messages, time, item.user or record.user, item.system))
    return logs


def _is_message(item: object) -> bool:
    names = set(map(fold, item)) if isinstance(item, dict) else set()
    message_like = names & {
        "role",
        "from",
        "speaker",
        "type",
        "content",
        "text",
        "message",
        "choices",
        "candidates",
    }
    return bool(message_like) and names.isdisjoint(map(fold, (*_MESSAGE_LISTS, "mapping")))


def _follow_branch(conversation: dict[str, Any], repairs: Repairs) -> dict[str, Any]:
    """Gives a conversation from ChatGPT's export, which is a tree, the messages that the user last saw."""
    if not isinstance(conversation.get("mapping"), dict) or "messages" in conversation:
        return conversation
    rest = dict(conversation)
    messages = current_branch(rest.pop("mapping"), rest.pop("current_node", None), repairs)
    return rest | {"messages": messages}
