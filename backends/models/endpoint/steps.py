"""The paid steps towards one reply: a first try, a longer one for reasoning, and checks of the prompt."""

from collections.abc import Callable
from dataclasses import dataclass, field

from memhorizon.backends.models.endpoint.reply import TIMED_OUT, Reply
from memhorizon.backends.models.endpoint.usage import Bill
from memhorizon.core.sample import RETRYABLE


@dataclass
class Steps:
    """If one step gets no reply, the request has none, and those that were paid for can be kept."""

    recall: Callable[[str], tuple[Reply, Bill] | None] = lambda _: None  # a step of an earlier command
    bill: Bill = field(default_factory=Bill)
    answered: dict[str, tuple[Reply, Bill]] = field(default_factory=dict)
    unanswered: Reply | None = None

    def take(self, name: str, send: Callable[[Bill], Reply], *, may_time_out: bool = False) -> Reply:
        bill = Bill()
        reply, bill = self.recall(name) or (send(bill), bill)
        for kind, counts in vars(bill).items():
            getattr(self.bill, kind).update(counts)
        if reply.status not in RETRYABLE:
            self.answered[name] = reply, bill
        elif not (may_time_out and reply.detail == TIMED_OUT):
            self.unanswered = self.unanswered or reply
        return reply
