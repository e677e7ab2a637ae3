"""Finds the text that a chat template puts around each message, by rendering marked messages.

A template renders a whole conversation at once. A history enters the KV cache a message at a time.
"""

import re
from contextlib import suppress

from memhorizon.backends.models.chat.template import ChatTemplate, TemplateError, assistant, between, user
from memhorizon.core.text.reasoning import ends_in_reasoning

# The contents of two exchanges and of a last question. No template holds such words.
ASKED, REPLIED, ASKED_AGAIN, REPLIED_AGAIN, QUESTION = (f"Qzx{letter}" for letter in "abcde")
EXCHANGE = user(ASKED), assistant(REPLIED)


class RoleMarkers:
    """The `opener` and `closer` of each role's messages, and the text that opens the reply to a question."""

    def __init__(self, template: ChatTemplate) -> None:
        self._template = template
        render = template.render
        text = render([*EXCHANGE, user(ASKED_AGAIN), assistant(REPLIED_AGAIN), user(QUESTION)], reply=True)
        to_user, to_assistant = between(text, REPLIED, ASKED_AGAIN), between(text, ASKED_AGAIN, REPLIED_AGAIN)
        user_end = template.common_start(between(render(EXCHANGE[:1]), ASKED), to_assistant)
        assistant_end = template.common_start(between(render(EXCHANGE), REPLIED), to_user)
        if not assistant_end and to_user.startswith(user_end):  # gpt-oss ends its last reply in another way
            assistant_end = user_end
        if render(EXCHANGE) == render(EXCHANGE, reply=True):  # some templates always open a reply
            user_end, assistant_end = map(self._through_first_control, (user_end, assistant_end))
        self.closer = {"user": user_end, "assistant": assistant_end}
        self.opener = {"user": to_user[len(assistant_end) :], "assistant": to_assistant[len(user_end) :]}
        self._find_system()
        padded = render([user(f"{ASKED}\t"), assistant(f"{REPLIED}\t"), user(QUESTION)])
        self._trims = {"user": f"{ASKED}\t" not in padded, "assistant": f"{REPLIED}\t" not in padded}

        # These run from the end of the question. A reply starts with `space`, a part of its first token.
        self.generation_prompt = self.reply_opener = between(text, QUESTION)
        self.space = ""
        if to_assistant.startswith(self.generation_prompt):
            # Earlier replies show what comes before the first word, such as gpt-oss's channel for answers.
            self.reply_opener = max(to_assistant.rstrip(" "), self.generation_prompt, key=len)
            self.space = to_assistant[len(self.reply_opener) :]
        if ends_in_reasoning(self.reply_opener):
            self.reply_opener += _end_of_thought(self.reply_opener)

    def content(self, role: str, text: str) -> str:
        """Returns a message's text as the template writes it."""
        escaped: str = self._template.escape(
            text.strip() if self._trims.get(role, self._trims["user"]) else text
        )
        return escaped

    def format(self, role: str, text: str) -> str:
        if role not in self.opener:
            role, text = "user", f"{role}: {text}"
        return self.opener[role] + self.content(role, text) + self.closer[role]

    def _through_first_control(self, text: str) -> str:
        first = re.match(rf".*?(?:{self._template.control.pattern})\s*", text, re.S)
        return first[0] if first else text

    def _find_system(self) -> None:
        """Adds the system role, if the template takes it in the middle of a conversation."""
        with suppress(TemplateError):
            text = self._template.render(
                [*EXCHANGE, {"role": "system", "content": ASKED_AGAIN}, user(QUESTION)]
            )
            before, after = between(text, REPLIED, ASKED_AGAIN), between(text, ASKED_AGAIN, QUESTION)
            if after.endswith(self.opener["user"]):
                self.opener["system"] = before.removeprefix(self.closer["assistant"])
                self.closer["system"] = after.removesuffix(self.opener["user"])


def _end_of_thought(opener: str) -> str:
    """Closes the thought that some templates open whatever they are told, as DeepSeek-R1's does."""
    if not (tag := re.search(r"([<\[])([\w:]+[>\]])(\s*)\Z", opener)):
        return ""
    closing = f"{tag[1]}/{tag[2]}"
    return f"\n{closing}\n\n" if tag[3] else closing
