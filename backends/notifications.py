"""Sends a night's notifications to a webhook, through Apprise, and to Prefect's notification blocks."""

import asyncio
import inspect
import json
import logging
import os
import re
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import requests
from apprise import Apprise, AppriseAsset, NotifyFormat, OverflowMode
from tenacity import retry, stop_after_attempt, wait_incrementing

from memhorizon.backends.http_proxy import bypass_proxies
from memhorizon.backends.webhooks import Notification, defuse, error_code, render, webhook_body
from memhorizon.core.errors import InputError, ServiceError, first_line, require
from memhorizon.core.suite.endpoint import is_web_address

WEBHOOK = "MEMHORIZON_WEBHOOK"
_BLOCK_LIMITS = {"discord-webhook": 1800, "twilio-sms": 1400}  # of the body, which follows the subject
_with_retries = retry(stop=stop_after_attempt(3), wait=wait_incrementing(2, 8), reraise=True)
# A webhook's address is often its secret, and Apprise would log it.
logging.getLogger("apprise").addFilter(lambda _: False)


def notify(blocks: list[str], notice: Notification) -> list[str]:
    """Tries each block and the webhook three times, and returns a line for each that failed."""
    channels = [(f"the block {slug}", _send_to_block, slug) for slug in blocks]
    if url := os.environ.get(WEBHOOK):
        channels.append(("the webhook", _send_to_webhook, url))
    failures = []
    for name, send, target in channels:
        try:
            send(target, notice)
        except Exception as error:  # a library's message may hold the address
            reason = error if isinstance(error, ServiceError) else type(error).__name__
            failures.append(f"{name} was not notified: {reason}")
    return failures


def check_webhook(url: str) -> None:
    if is_web_address(url):
        valid = bool("@" not in urlsplit(url).netloc and re.fullmatch(r"[!-~]+", url))
    else:
        valid = Apprise.instantiate(url) is not None
    require(valid, "the webhook is not an http(s) address without a password, or an Apprise URL; check it")


def load_block(slug: str) -> Any:
    """Loads the notification block TYPE/NAME from Prefect's server."""
    # Prefect reads its settings on import, so it must not load before the server is chosen.
    from prefect.blocks.abstract import NotificationBlock
    from prefect.blocks.core import Block

    kind, _, name = slug.partition("/")
    require(kind and name, f'"{slug}" does not name a block; write TYPE/NAME, as in slack-webhook/alerts')
    try:
        block = Block.load(slug)
    except Exception as error:
        raise InputError(f'cannot load block "{slug}": {first_line(error)}; create it in Prefect') from error
    require(isinstance(block, NotificationBlock), f'"{slug}" cannot notify; name a notification block')
    return block


@_with_retries
def _send_to_block(slug: str, notice: Notification, /) -> None:
    block = load_block(slug)
    with block.raise_on_failure():
        limit = _BLOCK_LIMITS.get(slug.partition("/")[0], 3800)
        sent = block.notify(_body(notice, limit), subject=defuse(notice.subject))
        if inspect.iscoroutine(sent):
            asyncio.run(sent)


@_with_retries
def _send_to_webhook(url: str, notice: Notification, /) -> None:
    bypass_proxies()
    (_post if is_web_address(url) else _send_through_apprise)(url, notice)


def _post(url: str, notice: Notification) -> None:
    body, headers = json.dumps(webhook_body(url, notice)), {"Content-Type": "application/json"}
    try:
        # A redirected POST would arrive as an empty GET, and pass for delivered.
        reply = requests.post(url, body, headers=headers, timeout=30, allow_redirects=False)
    except requests.RequestException as error:
        raise ServiceError(type(error).__name__) from None
    if reply.status_code >= 300:
        raise ServiceError(f"HTTP {reply.status_code}")
    with suppress(ValueError):
        if code := error_code(url, reply.json()):
            raise ServiceError(f"error {code}")


def _send_through_apprise(url: str, notice: Notification) -> None:
    asset, subject = AppriseAsset(http_redirects=False), defuse(notice.subject)
    service: Any = Apprise.instantiate(url, asset)
    limit = service.body_maxlen - len(subject) - 10
    if service.overflow_mode == OverflowMode.UPSTREAM:  # its own escapes may still make the text too long
        service.overflow_mode = OverflowMode.TRUNCATE
    if not Apprise(service, asset).notify(_body(notice, limit), subject, body_format=NotifyFormat.TEXT):
        raise ServiceError("Apprise could not deliver it")


def _body(notice: Notification, limit: int) -> str:
    return render(notice, limit, subject=False) or defuse(notice.title[:200])
