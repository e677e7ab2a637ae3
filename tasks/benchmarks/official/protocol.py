"""What a benchmark's official protocol defines: how its data becomes prompts, and how replies are scored."""

import functools
import hashlib
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import ClassVar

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


@dataclass(frozen=True)
class OfficialProtocol(OfficialScoring):
    """Its fields are what was read from the checkout."""

    repository: ClassVar[str]
    # The fingerprints of the versions whose scripts gave the same requests and scores as we do.
    verified: ClassVar[tuple[str, ...]]

    @property
    def title(self) -> str:
        """Its name, with any setting in which published scores differ among themselves."""
        return self.name

    @property
    def fingerprint(self) -> str:
        return digest(asdict(self))

    @abstractmethod
    def parsers(self, path: Path) -> Iterator[Callable[[Repairs], OfficialHistory]]:
        """Yields a parser for each history of the data. It counts the quirks that it corrects."""

    @abstractmethod
    def data_deviations(self, path: Path) -> list[str]:
        """Returns how the data, or our reading of it, differs from the authors'."""

    def files(self, path: Path) -> list[Path]:
        """Returns the files that hold the data."""
        return [path]

    def score(self, sample: Sample, asked: Asked) -> Sample:
        """Returns the sample with the scores that need no judge."""
        return sample

    def records(self, path: Path) -> Iterator[Callable[[], OfficialHistory]]:
        return (functools.partial(parse, Counter()) for parse in self.parsers(path))


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
