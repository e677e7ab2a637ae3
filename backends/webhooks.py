"""A notification, and the body in which each chat service's webhook takes it.

A notification quotes errors and names, which must not become markup, links or mentions.
"""

import html
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any
from urllib.parse import urlsplit

_MAX_LINES, _MAX_LINE, _MAX_SUBJECT = 12, 500, 200
_ZERO_WIDTH = "\N{ZERO WIDTH SPACE}"


@dataclass(frozen=True)
class Notification:
    """One notification. Its fields are the JSON for a webhook of no known service."""

    suite: str
    verdict: str
    title: str
    lines: list[str]
    run: str | None = None
    baseline: str | None = None
    links: dict[str, str] = field(default_factory=dict)
    regressions: list[dict[str, Any]] = field(default_factory=list)

    @property
    def subject(self) -> str:
        return f"memhorizon {self.suite[: _MAX_SUBJECT // 2]}: {self.title}"[:_MAX_SUBJECT]


def defuse(text: str) -> str:
    """Breaks the mentions, tags and links of any chat, and leaves the text looking nearly the same."""
    text = text.replace("<", "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}")
    return re.sub(r"(@(?=\w)|\](?=[(\[:]))", rf"\1{_ZERO_WIDTH}", text)


def _code_block(text: str) -> str:
    return "```\n" + defuse(text).replace("`", "\N{MODIFIER LETTER GRAVE ACCENT}") + "\n```"


def render(
    notice: Notification,
    limit: int,
    quote: Callable[[str], str] = defuse,
    *,
    subject: bool = True,
    links: bool = True,
) -> str:
    """Returns the quoted text and then the links, in at most `limit` bytes of UTF-8, and so characters.

    Lines are dropped from the end and counted. The links go only if they would take most of the room.
    """
    footer = [f"{name}: {url}" for name, url in notice.links.items()] if links else []
    footer = footer if _size("\n".join(footer)) <= limit // 2 else []

    def compose(count: int, width: int) -> str:
        lines = ([notice.subject] if subject else []) + notice.lines[:count]
        lines = [line if len(line) <= width else f"{line[: width - 1]}…" for line in lines]
        if count < len(notice.lines):
            lines.append(f"and {len(notice.lines) - count} more")
        quoted = [quote("\n".join(lines))] if lines else []
        return "\n".join(quoted + footer).encode(errors="replace").decode()

    sizes = [(count, _MAX_LINE) for count in range(_MAX_LINES, 1, -1)]
    sizes += [(1, width) for width in range(_MAX_LINE, 0, -10)]
    return next((text for size in sizes if _size(text := compose(*size)) <= limit), "")


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))


def _generic(notice: Notification) -> dict[str, Any]:
    return {"text": render(notice, 4000)} | asdict(notice)


def _markdown(notice: Notification) -> dict[str, Any]:
    return _generic(notice) | {"text": render(notice, 4000, _code_block)}


def _slack(notice: Notification) -> dict[str, Any]:
    text = render(notice, 4000, lambda text: html.escape(text, quote=False))
    return {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


def _slack_workflow(notice: Notification) -> dict[str, Any]:
    """A workflow's variables are strings, and cannot be nested."""
    names = ("suite", "verdict", "title", "run", "baseline")
    return {"text": render(notice, 4000)} | {name: defuse(getattr(notice, name) or "") for name in names}


def _discord(notice: Notification) -> dict[str, Any]:
    return {"content": render(notice, 2000, _code_block), "allowed_mentions": {"parse": []}}


def _teams(notice: Notification) -> dict[str, Any]:
    """Unlike a TextBlock, a TextRun is not read as Markdown. Escaped as JSON, the card stays under 28 KB."""
    lines = render(notice, 4000, links=False).split("\n", _MAX_LINES + 1)
    card = {
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": line}]} for line in lines],
        "actions": [
            {"type": "Action.OpenUrl", "title": name, "url": url} for name, url in notice.links.items()
        ],
    }
    attachment = {
        "contentType": "application/vnd.microsoft.card.adaptive",
        "contentUrl": None,
        "content": card,
    }
    return {"type": "message", "attachments": [attachment]}


# By the whole of the URL's host, and the start of its path.
_SERVICES: dict[str, Callable[[Notification], dict[str, Any]]] = {
    r"hooks\.slack(-gov)?\.com/(workflows|triggers)/": _slack_workflow,
    r"hooks\.slack(-gov)?\.com/": _slack,
    r"chat\.googleapis\.com/": lambda notice: {"text": render(notice, 4000, _code_block)},
    r"(\w+\.)?discord(app)?\.com/.*/slack/?$": lambda notice: {"text": render(notice, 2000, _code_block)},
    r"(\w+\.)?discord(app)?\.com/": _discord,
    r"([\w-]+\.webhook|outlook)\.office(365)?\.(com|us)/": _teams,
    # A Teams workflow has the same address as any other flow, which may read the generic fields.
    r"[\w.-]+\.(logic\.azure|powerplatform|appsplatform)(\.\w+){1,3}/": lambda n: _generic(n) | _teams(n),
    r"(webexapis|api\.ciscospark)\.com/": lambda notice: {"text": render(notice, 7000)},
    r"api\.telegram\.org/": lambda notice: {"text": render(notice, 4000)},
    r"open\.(larksuite\.com|feishu\.cn)/": lambda n: {
        "msg_type": "text",
        "content": {"text": render(n, 4000)},
    },
    r"(oapi\.dingtalk|qyapi\.weixin\.qq)\.com/": lambda n: {
        "msgtype": "text",
        "text": {"content": render(n, 2048)},
    },
    r"[^/]+/(.*/)?hooks/([a-z0-9]{26}|\w{17,24}/\w{48})/?$": _markdown,  # Mattermost and Rocket.Chat
}


def webhook_body(url: str, notice: Notification) -> dict[str, Any]:
    parts = urlsplit(url)
    address = f"{parts.hostname}{parts.path or '/'}"
    return next((shape for service, shape in _SERVICES.items() if re.match(service, address)), _generic)(
        notice
    )


def error_code(url: str, reply: object) -> int | None:
    """Returns the error that Lark, DingTalk or WeCom reports in a reply with HTTP 200."""
    if not isinstance(reply, dict) or not re.search(
        r"larksuite|feishu|dingtalk|weixin", urlsplit(url).netloc
    ):
        return None
    code = reply.get("errcode") or reply.get("code")
    return code if isinstance(code, int) else None
