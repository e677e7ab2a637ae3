"""Short names for the jobs of a run, since the tables of MLflow and Prefect cut long ones."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from memhorizon.core.run.job import RESERVE, JobInfo


class JobNames:
    """Names a job by what sets it apart in its run, as in `retrieval(k=4) access · SmolLM2-135M · W=512`."""

    def __init__(self, jobs: Sequence[JobInfo]) -> None:
        self._systems = _without_shared_options(job.system for job in jobs)
        self._models = short_models(job.model for job in jobs)
        self._budgets = short_budgets(job.budget for job in jobs)
        self._has_one_benchmark = len({job.benchmark for job in jobs}) == 1

    def short(self, job: JobInfo) -> str:
        system = self._systems.get(job.system, job.system)
        task = replace(job, system="").name.lstrip()
        if self._has_one_benchmark:
            task = task.removeprefix(f"{job.benchmark}/")
        return self._with_sweep(f"{system} {task}", job)

    def distinct(self, job: JobInfo) -> str:
        """Returns the job's own name, with the model, budget and variant of a sweep."""
        return self._with_sweep(job.name, job)

    def _with_sweep(self, name: str, job: JobInfo) -> str:
        model = self._models.get(job.model, job.model) if len(self._models) > 1 else ""
        return _joined(name, model, self._budgets.get(job.budget, job.budget), _variant(job))


def full_name(job: JobInfo) -> str:
    return _joined(job.name, job.model, job.budget, _variant(job))


def short_models(labels: Iterable[str]) -> dict[str, str]:
    """Maps each model's label to one without the options, and the folder or organisation, that all have."""
    names = _without_shared_options(labels)
    folders = {name.partition("(")[0].rpartition("/")[0] for name in names.values()}
    prefix = f"{folders.pop()}/" if len(folders) == 1 else ""
    return {label: name.removeprefix(prefix) for label, name in names.items()}


def short_budgets(labels: Iterable[str]) -> dict[str, str]:
    """Maps each budget's label to the limits that some other budget lacks."""
    limits = {label: label.split() for label in labels}
    shared = _shared(list(limits.values()))
    return {label: " ".join(each for each in own if each not in shared) for label, own in limits.items()}


def _joined(*parts: str) -> str:
    return " · ".join(filter(None, parts))


def _variant(job: JobInfo) -> str:
    """Returns the variant without the mark of a night's reserve, which is in the job's name already."""
    return ", ".join(part for part in job.variant.split(", ") if part != RESERVE)


def _without_shared_options(labels: Iterable[str]) -> dict[str, str]:
    """Shortens each label `name(a=1, b=2)` by the options that all the labels of that name have."""
    by_name: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for label in set(labels):
        name, bracket, options = label.partition("(") if label.endswith(")") else (label, "", "")
        by_name[name][label] = _split_options(options[:-1]) if bracket else []
    short = {}
    for name, options_by_label in by_name.items():
        shared = _shared(list(options_by_label.values()))
        for label, own in options_by_label.items():
            kept = ", ".join(option for option in own if option not in shared)
            short[label] = f"{name}({kept})" if kept else name
    return short


def _shared(lists: list[list[str]]) -> set[str]:
    return set(lists[0]).intersection(*lists) if lists else set()


def _split_options(text: str) -> list[str]:
    """Splits at the commas that are outside brackets."""
    options: list[str] = []
    depth = 0
    for piece in text.split(", "):
        if depth > 0:
            options[-1] += f", {piece}"
        else:
            options.append(piece)
        depth += sum(map(piece.count, "([{")) - sum(map(piece.count, ")]}"))
    return options
