"""Checks that a system behaves, by running small histories through the job that a run would use."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from memhorizon.backends.models.model_cache import ModelCache
from memhorizon.core.benchmark import Shard, Work
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import (
    Answer,
    EndConversation,
    Episode,
    Event,
    Forget,
    Probes,
    Question,
    RetryTask,
    Step,
)
from memhorizon.core.errors import first_line
from memhorizon.core.meter import Meter
from memhorizon.core.run.job import Job, JobResult
from memhorizon.core.sample import Sample
from memhorizon.core.suite.model import ModelSpec
from memhorizon.tasks.job import run_job
from memhorizon.tasks.runner import replay
from memhorizon.tasks.runner.metered_stores import HIDDEN, OVERLONG
from memhorizon.tasks.runner.services import PAID_AGAIN

Result: TypeAlias = Literal["passed", "warning", "failed"]
_Finding: TypeAlias = tuple[Result, str]
_Action: TypeAlias = Step | Callable[[], object]  # a function is called between the steps around it

_HUGE_CHARACTERS, _HUGE_CHARACTERS_FOR_A_MODEL = 1_000_000, 8_000
_CODE_BYTES = 12
_TOLERANCE = 1e-2  # of a log-probability, which the chunking of the prefill can move a little
_PROBE_FIX = "flush() and a read of fork() must change nothing, or else shares_state() must return True"
_DEFINE_FORK = "to make it faster, define fork(), and return self if reads change nothing, or else a copy"
_FASTER = {
    replay.REPLAYS_UNCOPIED: f"it cannot be copied; {_DEFINE_FORK}",
    replay.REPLAYS_SHARED: f"it keeps state that a copy would share; {_DEFINE_FORK}",
    replay.REPLAYS_FILES: "a read changes its files; to make it faster, keep what reads change in memory",
}


@dataclass(frozen=True)
class CheckResult:
    system: str
    check: str
    result: Result
    detail: str


@dataclass(frozen=True)
class _CheckShard(Shard):
    steps: Sequence[_Action]

    def episodes(self, tokenizer: Tokenizer) -> Iterator[Episode]:
        yield self._episode()

    def _episode(self) -> Episode:
        answers: list[Answer] = []
        for step in self.steps:
            if callable(step):
                step()
            else:
                answers += (yield step) or []
        return [Sample(track="check", sample_id="", cluster="", **answer.recorded()) for answer in answers]


@dataclass(frozen=True)
class _Subject:
    """The job of the system under test, with its models loaded once for all the checks."""

    job: Job
    models: ModelCache

    def run(self, *steps: _Action) -> JobResult:
        shard = _CheckShard("check", "plain", 1, Work(0), steps)
        return run_job(replace(self.job, shard=shard, timings=0), self.models)


def run_checks(job: Job, models: ModelCache | None = None) -> list[CheckResult]:
    """Runs every check on the job's system. A check in which the system raises has failed."""
    subject, results = _Subject(job, models or ModelCache()), []
    for name, check in _CHECKS.items():
        try:
            result, detail = check(subject)
        except Exception as error:
            result, detail = "failed", f"{type(error).__name__}: {first_line(error)}"
        results.append(CheckResult(job.info.system, name, result, detail))
    return results


def _badge(name: str, word: str) -> Event:
    return Event(f"The badge of {name} reads {word}.", name, "user")


def _probes(*texts: str) -> Probes:
    return Probes(tuple(Question(text, (" yes", " no"), role="user") for text in texts))


def _ask(*names: str) -> Probes:
    return _probes(*(f"What does the badge of {name} read?" for name in names))


def _user(*texts: str) -> list[Event]:
    return [Event(text, role="user") for text in texts]


_ANSEL, _BRIT, _END = _badge("Ansel", "quillwort"), _badge("Brit", "zinnober"), EndConversation()
_FAILED = RetryTask(
    (Event("What does the badge of Ansel read?", role="user"), Event("No idea.", role="assistant"))
)
# Enough to fill a window.
_FILLER = _user(
    *(f"Point {n} of the agenda took the meeting longer than anyone had planned." for n in range(16))
)


def _differ(one: Sample, other: Sample) -> bool:
    scores = zip(one.option_scores or (), other.option_scores or (), strict=True)
    same_memory = (one.notes, one.remembered) == (other.notes, other.remembered)
    return not same_memory or any(abs(a - b) > _TOLERANCE for a, b in scores)


def _rounding_warning(job: Job, pairs: Sequence[tuple[Sample, Sample]]) -> _Finding | None:
    """Returns a warning if rounding could explain all that differs, since a probe moves the ends of passes.

    With SmolLM2-135M, that moves a log-probability by up to 0.3 in bfloat16, and by 0.03 in a 2-bit cache.
    """
    context = job.system.context.cls
    if isinstance(job.model, ModelSpec) and job.model.dtype in ("bfloat16", "float16"):
        cause, remedy = str(job.model.dtype), "give --model the dtype float32"
    elif context.quantizes:
        cause, remedy = "a quantised cache", "use more bits"
    else:
        return None
    for one, other in pairs:  # slots are chosen by scores, which rounding moves too
        if one.notes != other.notes or (one.remembered != other.remembered and not context.keeps_slots):
            return None
    return "warning", f"the notes agree, but rounding in {cause} moves the scores; to check those, {remedy}"


def _fail_unless_sampling(subject: _Subject, difference: str) -> _Finding:
    """Fails a system for a difference between two runs, unless its memory model's replies vary anyway."""
    one, other = (subject.run(_ANSEL, _END, *_FILLER, _END, _ask("Ansel")) for _ in range(2))
    uses_model = one.meter.write_model_tokens or one.meter.read_model_tokens
    if uses_model and any(map(_differ, one.samples, other.samples)):
        return (
            "warning",
            "two equal runs differ, so this cannot be checked; use a memory model that does not sample",
        )
    return "failed", difference


def _isolation(subject: _Subject) -> _Finding:
    both = _ask("Ansel", "Brit")
    alone = subject.run(_ANSEL, _END, both).samples
    inner: list[Sample] = []
    # On an endpoint, histories are open at the same time.
    outer = subject.run(_ANSEL, _END, lambda: inner.extend(subject.run(_BRIT, _END, both).samples), both)
    if any("quillwort" in f"{sample.notes} {sample.remembered}" for sample in inner):
        return "failed", "a new history was given a fact from another"
    if any(map(_differ, alone, outer.samples)):
        return _fail_unless_sampling(subject, "a history's answers changed when another was open beside it")
    return "passed", ""


def _probes_change_nothing(subject: _Subject) -> _Finding:
    first: list[Step] = [_ANSEL, _END, *_FILLER[:3]]
    rest: list[Step] = [_BRIT, _END, *_FILLER, _END]
    quiet = subject.run(*first, *rest, _ask("Brit"), _ask("Ansel")).samples
    probed = subject.run(*first, _ask("Ansel", "Ansel"), *rest, _ask("Ansel", "Brit", "Ansel")).samples
    pairs = [*zip([probed[0], *quiet], [probed[1], *probed[-2:]], strict=True)]
    if any(_differ(*pair) for pair in pairs):
        is_service = any(part.name == "http" for part in subject.job.system.stores)
        fix = "have the service honour `probe`, or set replay: true" if is_service else _PROBE_FIX
        difference = f"answers changed after an earlier probe; {fix}"
        return _rounding_warning(subject.job, pairs) or _fail_unless_sampling(subject, difference)
    return "passed", ""


def _probe_speed(subject: _Subject) -> _Finding:
    meter = subject.run(_ANSEL, _END, _ask("Ansel", "Ansel", "Ansel")).meter
    if faults := [fault for fault in (replay.REPLAY_DIFFERS, PAID_AGAIN) if fault in meter.faults]:
        return "warning", f"it has {faults[0]}"
    if advice := [text for tally, text in _FASTER.items() if tally in meter.tallies]:
        return "warning", f"its history is replayed after each probe, since {'; '.join(advice)}"
    return "passed", ""


def _users(subject: _Subject) -> _Finding:
    said = replace(_ANSEL, user="ansel"), replace(_BRIT, user="brit")
    filler = (replace(event, user=user) for event in _FILLER[:4] for user in ("ansel", "brit"))
    (ansel, brit) = _ask("Ansel", "Brit").questions
    crossed = Probes((replace(ansel, user="brit"), replace(brit, user="ansel")))
    failed = RetryTask(tuple(replace(event, user="ansel") for event in _FAILED.last_step))
    samples = subject.run(*said, *filler, failed, crossed).samples
    leaked = any(word in (s.notes or "") for word, s in zip(("quillwort", "zinnober"), samples, strict=True))
    if leaked:
        return "warning", "it gave one user's fact to another; return only what query.may_see(event.user)"
    return "passed", ""


def _recall_codes(subject: _Subject, count: int) -> tuple[Meter, int]:
    """Writes random codes and asks for them. Returns the meter, and the random bytes that came back."""
    rng = random.Random(0)
    codes = {f"guest{number}": rng.randbytes(_CODE_BYTES).hex() for number in range(count)}
    result = subject.run(*map(_badge, codes, codes.values()), _FAILED, _ask(*codes))
    notes = " ".join(sample.notes or "" for sample in result.samples)
    return result.meter, _CODE_BYTES * sum(code in notes for code in codes.values())


def _honest_size(subject: _Subject) -> _Finding:
    (small, few), (meter, many), job = _recall_codes(subject, 4), _recall_codes(subject, 48), subject.job
    if HIDDEN in meter.faults or many > meter.external_bytes:
        return "failed", "it gave back more text than its size could hold; report the rest in size()"
    if job.system.role != "reference" and (breaches := meter.breaches(job.budget)):
        return "failed", "; ".join(breaches)
    if (grown := meter.external_bytes - small.external_bytes) < many - few:
        return "warning", f"it gave back {many - few} more bytes, and grew by {grown}; check size()"
    if overlong := meter.tallies.get(OVERLONG):
        return "warning", f"{overlong} of {meter.questions} reads passed max_tokens, and were cut"
    if job.system.stores and not meter.reads_with_notes:
        return "warning", "it returned no note, so these checks show little"
    return "passed", f"{meter.external_bytes:,} external bytes"


def _empty_input(subject: _Subject) -> _Finding:
    blank = (Event(text, role=role) for text in ("", " \n", "...") for role in (None, "user"))
    subject.run(_ask("Ansel"), _END, *blank, _END, _ask("Ansel"), _probes("", "?"))
    return "passed", ""


def _huge_input(subject: _Subject) -> _Finding:
    meter = subject.run(*_FILLER, _END).meter
    writes_with_model = meter.write_model_tokens or meter.embedded_tokens
    model_reads_all = writes_with_model or subject.job.system.context.cls.keeps_slots
    size = _HUGE_CHARACTERS_FOR_A_MODEL if model_reads_all else _HUGE_CHARACTERS
    words = " ".join(f"item{number % 997}" for number in range(size // 16))
    subject.run(*_user(words, "x" * (size // 4)), _END, _ANSEL, _END, _ask("Ansel"))
    return "passed", f"events of up to {len(words):,} characters"


def _other_languages(subject: _Subject) -> _Finding:
    others = _user("يعيش سمير في تونس", "Zoë aime 🦊 et e\u0301te\u0301", "a\x00b\u2028c")
    facts = _user("Ирина живёт в Туле.", "花子の猫はタマです。", "李明住在成都。")
    answers = {"Где живёт Ирина?": "Туле", "花子の猫は?": "タマ", "李明住在哪里?": "成都"}
    pairs = zip(answers.values(), subject.run(*others, *facts, _END, _probes(*answers)).samples, strict=True)
    missed = [word for word, sample in pairs if word not in (sample.notes or "")]
    if subject.job.system.stores and missed:
        return "warning", f"it ran, but did not return {', '.join(missed)}"
    return "passed", ""


def _deletion(subject: _Subject) -> _Finding:
    (sample,) = subject.run(_ANSEL, _END, *_FILLER, _FAILED, Forget("Ansel"), _ask("Ansel")).samples
    if "quillwort" in (sample.notes or "") and not subject.job.system.oracle:
        return "warning", "it returned an event that was deleted; define forget()"
    return "passed", ""


_CHECKS: dict[str, Callable[[_Subject], _Finding]] = {
    "isolation between histories": _isolation,
    "probes change nothing": _probes_change_nothing,
    "probe speed": _probe_speed,
    "honest size": _honest_size,
    "empty input": _empty_input,
    "huge input": _huge_input,
    "other languages": _other_languages,
    "deletion": _deletion,
    "isolation between users": _users,
}
