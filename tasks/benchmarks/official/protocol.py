"""What a benchmark's official protocol defines: how its data becomes prompts, and how replies are scored."""

import functools
import hashlib
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

from memhorizon.core.episode import VerbatimChat
from memhorizon.core.run.versions import digest
from memhorizon.core.sample import Sample
from memhorizon.tasks.datasets.history import History, Repairs
from memhorizon.tasks.scoring.official.scoring import OfficialScoring


@dataclass(frozen=True)
class Asked:
    """A question in the benchmark's own words."""

    wording: str  # all that follows the history
    options: tuple[str, ...] = ()  # that the wording lists, in its order
    accepted: tuple[str, ...] = ()  # the right answers, where there can be several


@dataclass(frozen=True)
class OfficialHistory(History):
    """A history whose `conversations` are for the stores, and whose `chat` is for the reader."""

    chat: VerbatimChat
    asked: Mapping[str, Asked]  # by the question's id


class Standing(NamedTuple):
    """Which published scores a result belongs beside, and how its data and checkout differ from theirs."""

    title: str
    deviations: list[str]


@dataclass(frozen=True)
class OfficialProtocol(OfficialScoring):
    """Its fields are what was read from the checkout."""

    repository: ClassVar[str]
    # The fingerprints of the versions whose scripts gave the same requests and scores as we do.
    verified: ClassVar[tuple[str, ...]]
    other_data: ClassVar[str]  # the deviation of data that is none of its editions
    prompt_deviations: ClassVar[tuple[str, ...]] = ()  # how our requests to a reader always differ

    @property
    def reader_setting(self) -> str | None:
        """A way of asking in which published scores differ among themselves."""
        return None

    @property
    def scoring_setting(self) -> str | None:
        """A way of scoring in which they do."""
        return None

    @property
    def fingerprint(self) -> str:
        return digest(asdict(self))

    @abstractmethod
    def parsers(self, path: Path) -> Iterator[Callable[[Repairs], OfficialHistory]]:
        """Yields a parser for each history of the data. It counts the quirks that it corrects."""

    @abstractmethod
    def edition(self, path: Path) -> str | None:
        """Returns which of the authors' published data this is, or None if it is none of them."""

    def standing(self, path: Path, *, asks: bool) -> Standing:
        """Without `asks`, the answers were made elsewhere, and only their scoring is ours."""
        edition = self.edition(path)
        deviations = [] if edition else [self.other_data]
        if self.fingerprint not in self.verified:
            deviations.append(f"the checkout's prompts are not a known version of {self.repository}")
        if asks:
            deviations += self.prompt_deviations
        settings = ", ".join(
            filter(None, [edition, self.reader_setting if asks else None, self.scoring_setting])
        )
        return Standing(f"{self.name} ({settings})" if settings else self.name, deviations)

    def files(self, path: Path) -> list[Path]:
        """Returns the files that hold the data."""
        return [path]

    def read_reply(self, reply: str, asked: Asked) -> str:
        """Returns the answer that the authors' script stores for a reader's reply."""
        return reply

    def score(self, sample: Sample, asked: Asked) -> Sample:
        """Returns the sample with the scores that need no judge."""
        return sample

    def records(self, path: Path) -> Iterator[Callable[[], OfficialHistory]]:
        return (functools.partial(parse, Counter()) for parse in self.parsers(path))


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
