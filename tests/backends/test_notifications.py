import html
import json
import logging
import re
import socket
from operator import itemgetter
from types import SimpleNamespace

import pytest
import requests
from prefect.blocks.core import Block
from prefect.blocks.notifications import CustomWebhookNotificationBlock, DiscordWebhook

from memhorizon.backends import notifications
from memhorizon.backends.notifications import check_webhook, notify
from memhorizon.backends.webhooks import Notification
from memhorizon.core.errors import InputError
from tests.server import completion, error, in_turn, serving

SECRET = "T0KEN-of-the-hook"
NEWS = Notification("s", "failed", "1 job failed", ["boom"])


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    seconds = []
    for send in (notifications._send_to_block, notifications._send_to_webhook):
        monkeypatch.setattr(send.retry, "sleep", seconds.append)
    return seconds


def test_a_webhook_gets_the_documented_json(monkeypatch):
    news = Notification(
        "s", "regression", "worse", ["<!channel>"], "new", "old", {"MLflow": "page"}, [{"n": 3}]
    )
    with serving() as hook:
        monkeypatch.setenv("MEMHORIZON_WEBHOOK", f"{hook.url}/{SECRET}")
        assert notify([], news) == []
    assert hook.headers[0]["Content-Type"] == "application/json"
    assert hook.bodies == [
        {
            "text": "memhorizon s: worse\n\u2039!channel>\nMLflow: page",
            "suite": "s",
            "verdict": "regression",
            "title": "worse",
            "lines": ["<!channel>"],
            "run": "new",
            "baseline": "old",
            "links": {"MLflow": "page"},
            "regressions": [{"n": 3}],
        }
    ]


@pytest.mark.parametrize(
    ("scheme", "replies", "reason"),
    [
        ("http", [error(503), error(503), completion()], None),
        ("http", [error(404)], "HTTP 404"),
        ("http", [error(302, Location="/v1/models")], "HTTP 302"),
        ("json", [error(503), error(503), completion()], None),
        ("json", [error(302, Location="/v1/models")], "Apprise could not deliver it"),
    ],
)
def test_a_webhook_is_tried_three_times_and_never_named(monkeypatch, caplog, waits, scheme, replies, reason):
    caplog.set_level(logging.INFO)
    with serving(in_turn(*replies)) as hook:
        monkeypatch.setenv("MEMHORIZON_WEBHOOK", f"{hook.url.replace('http', scheme)}/{SECRET}")
        assert notify([], NEWS) == ([f"the webhook was not notified: {reason}"] if reason else [])
    assert (len(hook.bodies), waits) == (3, [2, 10])
    assert SECRET not in caplog.text


def test_an_apprise_url_gets_the_title_and_the_lines_or_else_the_title_alone(monkeypatch):
    with serving() as hook:
        monkeypatch.setenv("MEMHORIZON_WEBHOOK", url := hook.url.replace("http", "json"))
        check_webhook(url)
        assert notify([], NEWS) == notify([], Notification("s", "stopped", "killed", [])) == []
    assert [(body["title"], body["message"]) for body in hook.bodies] == [
        ("memhorizon s: 1 job failed", "boom"),
        ("memhorizon s: killed", "killed"),
    ]


def test_a_block_is_notified_though_other_channels_fail(monkeypatch):
    with serving() as hook, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MEMHORIZON_WEBHOOK", f"http://127.0.0.1:{closed.getsockname()[1]}/{SECRET}")
        block = CustomWebhookNotificationBlock(
            name="n", url=hook.url, json_data={"said": "{{subject}}|{{body}}"}, allow_private_urls=True
        )
        monkeypatch.setattr(Block, "load", {"custom-webhook/alerts": block}.get)
        assert notify(["custom-webhook/gone", "custom-webhook/alerts"], NEWS) == [
            "the block custom-webhook/gone was not notified: InputError",
            "the webhook was not notified: ConnectionError",
        ]
    assert hook.bodies == [{"said": "memhorizon s: 1 job failed|boom"}]


@pytest.fixture
def posted(monkeypatch):
    """Stands in for every service, so that nothing is sent."""
    sent = SimpleNamespace(bodies=[], reply=b"ok")

    def send(_, request, **__):
        sent.bodies.append(json.loads(request.body))
        reply = requests.Response()
        reply.status_code, reply._content = 200, sent.reply
        return reply

    monkeypatch.setattr(requests.Session, "send", send)
    return sent


def deliver(monkeypatch, posted, url, notice):
    monkeypatch.setenv("MEMHORIZON_WEBHOOK", url)
    check_webhook(url)
    assert notify([], notice) == []
    return posted.bodies.pop()


def card_text(body):
    (attachment,) = body["attachments"]
    assert (body["type"], attachment["contentType"]) == ("message", "application/vnd.microsoft.card.adaptive")
    card = attachment["content"]
    runs = [run for block in card["body"] for run in block["inlines"]]
    assert {run["type"] for run in runs} == {"TextRun"} and len(json.dumps(card)) < 28_000
    return "\n".join([*(run["text"] for run in runs), *(action["url"] for action in card["actions"])])


TEXT, CONTENT = itemgetter("text"), itemgetter("content")
GENERIC = {"text", "suite", "verdict", "title", "lines", "run", "baseline", "links", "regressions"}
CARD = {"type", "attachments"}
# Each with the fields that it may get, the way to its text, and the most characters there.
SERVICES = [
    ("hooks.slack.com/services/T/B/x", {"text", "mrkdwn", "unfurl_links", "unfurl_media"}, TEXT, 4000),
    ("hooks.slack.com/triggers/T/1/x", GENERIC - {"lines", "links", "regressions"}, TEXT, 4000),
    ("chat.googleapis.com/v1/spaces/A/messages?key=k&token=t", {"text"}, TEXT, 4096),
    ("discord.com/api/webhooks/1/x", {"content", "allowed_mentions"}, CONTENT, 2000),
    ("PTB.discordapp.com/api/v10/webhooks/1/x?thread_id=2", {"content", "allowed_mentions"}, CONTENT, 2000),
    ("discord.com/api/webhooks/1/x/slack", {"text"}, TEXT, 2000),
    (
        "prod-1.westus.logic.azure.com:443/workflows/a/triggers/manual/paths/invoke?sig=s",
        CARD | GENERIC,
        card_text,
        5000,
    ),
    (
        "a.b.environment.api.powerplatform.com/powerautomate/automations/direct/workflows/a",
        CARD | GENERIC,
        card_text,
        5000,
    ),
    ("org.webhook.office.com/webhookb2/a/IncomingWebhook/b/c", CARD, card_text, 5000),
    ("webexapis.com/v1/webhooks/incoming/x", {"text"}, TEXT, 7439),
    ("api.telegram.org/bot1:x/sendMessage?chat_id=2", {"text"}, TEXT, 4096),
    (
        "open.feishu.cn/open-apis/bot/v2/hook/x",
        {"msg_type", "content"},
        lambda body: body["content"]["text"],
        4000,
    ),
    (
        "qyapi.weixin.qq.com/cgi-bin/webhook/send?key=k",
        {"msgtype", "text"},
        lambda body: body["text"]["content"],
        2048,
    ),
    ("chat.example/hooks/" + "a" * 26, GENERIC, TEXT, 4000),
    ("discord.com.example/api/webhooks/1/x", GENERIC, TEXT, 4000),
    ("hooks.example/to/chat.googleapis.com/", GENERIC, TEXT, 4000),
]
MARKUP = "@everyone <!channel> <users/all> <at>x</at> [here](http://a.example) ``` & \ud83d"
LINK = "http://127.0.0.1:8000/#run=s-1"


@pytest.mark.parametrize(
    ("address", "fields", "text_of", "limit"), SERVICES, ids=[each[0] for each in SERVICES]
)
def test_each_service_gets_a_body_that_it_takes(monkeypatch, posted, address, fields, text_of, limit):
    for filler in ("", "x", "&", "😀", "@a", "\n"):
        lines = [f"boom {MARKUP}{filler * 900}"] * 30
        notice = Notification(f"@here{filler * 900}", "failed", "2 failed", lines, links={"Dashboard": LINK})
        body = deliver(monkeypatch, posted, f"https://{address}", notice)
        text = text_of(body)
        assert body.keys() == fields
        assert len(text.encode("utf-16-le")) // 2 <= limit
        assert "2 failed" in text and "boom" in text and text.endswith(LINK)
        assert int(re.search(r"and (\d+) more", text)[1]) + text.count("boom") == 30
        if body.get("mrkdwn") is False:  # Slack shows such text as it is
            assert "<" not in text and "<!channel>" in html.unescape(text)
        else:
            assert not re.search(r"@\w|<|\]\(", text)
        if text.startswith("```"):
            assert text.count("`") == 6


@pytest.mark.parametrize("address", [SERVICES[2][0], SERVICES[3][0], SERVICES[-3][0]])
def test_a_chat_that_reads_markdown_gets_the_text_as_code(monkeypatch, posted, address):
    body = deliver(monkeypatch, posted, f"https://{address}", Notification("s", "failed", "t", ["__a__ *b*"]))
    assert (body.get("text") or body["content"]) == "```\nmemhorizon s: t\n__a__ *b*\n```"
    assert body.get("allowed_mentions", {"parse": []}) == {"parse": []}


def test_an_error_under_http_200_is_a_failure(monkeypatch, posted):
    monkeypatch.setenv("MEMHORIZON_WEBHOOK", "https://oapi.dingtalk.com/robot/send?access_token=x")
    posted.reply = b'{"errcode": 310000, "errmsg": "keywords not in content"}'
    assert notify([], NEWS) == ["the webhook was not notified: error 310000"]
    posted.reply = b'{"errcode": 0}'
    assert notify([], NEWS) == []


def test_discord_through_apprise_or_a_block_gets_no_mention_and_at_most_its_limit(monkeypatch, posted):
    notice = Notification("s", "failed", "t", ["@everyone " + "x" * 900] * 14, links={"Dashboard": LINK})
    ids = {"webhook_id": "1" * 24, "webhook_token": "t" * 64}
    monkeypatch.setattr(Block, "load", lambda _: DiscordWebhook(**ids))
    assert notify(["discord-webhook/alerts"], notice) == []
    for body in (
        posted.bodies.pop(),
        deliver(monkeypatch, posted, f"discord://{'/'.join(ids.values())}", notice),
    ):
        text = body.get("content") or body["embeds"][0]["description"]
        assert len(text) <= 2000 and "@everyone" not in text and "127.0.0.1:8000" in text.replace("\\", "")


@pytest.mark.parametrize(
    "url",
    [
        "file:///etc/SECRET",
        "hooks.example/SECRET",
        "https://me:SECRET@hooks.example",
        "slack://SECRET",
        "http://[SECRET",
    ],
)
def test_a_bad_webhook_is_refused_without_being_repeated(url, caplog):
    with pytest.raises(InputError) as raised:
        check_webhook(url)
    assert "SECRET" not in str(raised.value) + caplog.text
