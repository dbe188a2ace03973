"""Where a version stands, read from the records alone."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypedDict

from surfacevis.annotation.class_changes import check_classes
from surfacevis.annotation.history import History
from surfacevis.annotation.ledger import refuse_empty_files, unread_files
from surfacevis.annotation.upgrade import may_have_older_cases, older_cases
from surfacevis.annotation.workload import Workload, flag_lines
from surfacevis.datasets.job import Job
from surfacevis.errors import UserError
from surfacevis.pipeline.plan import Plan, WayBack
from surfacevis.pipeline.running import find_version
from surfacevis.pipeline.setup import first_steps, is_town
from surfacevis.runner.runner import Runner, StateName
from surfacevis.runner.stage import Record
from surfacevis.runner.workspace import Where, Workspace, opened
from surfacevis.steps.declaration import Step
from surfacevis.steps.next_round import NextRound, RoundFacts
from surfacevis.steps.step4_select import Select
from surfacevis.steps.step7_labels import LabelFacts, Labels


class StepRow(TypedDict):
    key: str
    step: int | None
    title: str
    version: str
    chunk: str | None
    state: StateName
    reason: str | None
    since: str | None
    goes_back_to: list[str]
    """The keys of the earlier steps that this one can make run again."""
    finished_at: str | None
    summary: str | None
    kept: int | None
    dropped: dict[str, int]
    notes: list[str]


ClassRow = TypedDict(
    "ClassRow",
    {
        "class": str,
        "quota": int | None,
        "eligible": int | None,
        "selected": int | None,
        "labelled": int,
        "short_because_of": str | None,
    },
)


class VersionRow(TypedDict):
    version: str
    kind: str
    builds_on: list[str]
    description: str


@dataclass
class Status:
    version: str
    kind: str
    steps: list[StepRow]
    classes: list[ClassRow]
    finds: list[dict[str, Any]]
    """Each `SearchYield` of step 7."""
    filter_cost: dict[str, Any]
    """Step 7's `FilterCost`; empty until an audit has answers."""
    waiting: list[str]
    next: str
    """What to do now, as a sentence."""
    older_cases: list[str]
    """Answers from before an upgrade that today's rules would treat differently. Their labels are left as they are."""
    people: list[dict[str, Any]]
    """Each `Workload` of step 7, in this version and in those that it waits for."""
    flags: list[str]
    """A sentence for each person whose work stands out."""
    curve: list[dict[str, Any]]
    """With `selection.active`: each `CurvePoint` of the learning curve."""
    curve_notes: list[str]
    """What its scores rest on, and whether more labels would help."""
    unread_files: list[str]
    """A sentence for each file that may hold answers, but is in the wrong place or format."""


def status(workspace: Where, version: str | None = None) -> Status:
    """Each step's state, each class's counts, and what to do next."""
    job = Job(*find_version(workspace, version)).for_chunk(None)
    refuse_empty_files(job.workspace)
    check_classes(job.workspace, read_only=True)
    plan = Plan(job)
    runner, planned = Runner(job.workspace, plan), plan.steps()
    ways_back = plan.ways_back(planned)
    steps = [_step_row(runner, step, ways_back) for step in planned]
    labelled = Labels(job).facts
    learnt = NextRound(job).facts if job.version.selection.active else RoundFacts()
    waiting = list(dict.fromkeys(step["reason"] or "" for step in steps if step["state"] == "waiting"))
    people = _people(job, steps)
    return Status(
        job.version.name,
        job.version.kind,
        steps,
        _class_rows(job, labelled),
        [row.model_dump(by_alias=True) for row in labelled.finds],
        labelled.filter_cost.model_dump() if labelled.filter_cost.audited else {},
        waiting,
        _advice(job, steps, waiting, has_labels=bool(labelled.classes)),
        _older_cases(job, labelled),
        [person.model_dump() for person in people],
        flag_lines(people),
        [point.model_dump() for point in learnt.curve],
        learnt.notes if job.version.selection.active else [],
        unread_files(job.workspace, job.version.name),
    )


def started(workspace: Workspace) -> list[str]:
    """The versions that a command has been run for. The workspace's default version comes last."""
    names = filter(workspace.has_started, workspace.versions.names())
    return sorted(names, key=lambda name: name == workspace.settings.version)


def versions(workspace: Where) -> list[VersionRow]:
    """The known versions, their kind and what each builds on. One that cannot be read says why."""
    catalog = opened(workspace).versions
    rows = []
    for name in catalog.names():
        try:
            version = catalog[name]
        except UserError as error:
            rows.append(VersionRow(version=name, kind="invalid", builds_on=[], description=str(error)))
        else:
            sources = catalog.builds_on(version)
            rows.append(VersionRow(version=name, kind=version.kind, builds_on=sources, description=version.description))
    return rows


def _people(job: Job, steps: list[StepRow]) -> list[Workload]:
    owners = dict.fromkeys([*(step["version"] for step in steps), job.version.name])
    return [person for owner in owners for person in Labels(job.of(owner)).facts.people]


def _older_cases(job: Job, labelled: LabelFacts) -> list[str]:
    if labelled.older_cases is None and may_have_older_cases(job.ledger):
        return older_cases(History(job.ledger))
    return labelled.older_cases or []


def _advice(job: Job, steps: list[StepRow], waiting: list[str], *, has_labels: bool) -> str:
    version = job.version.name
    if any(step["state"] in ("missing", "stale") for step in steps):
        if any(step["state"] != "missing" for step in steps) or job.ledger.stamp():
            return f"surfacevis run --version {version}"
        return "\nThen: ".join(first_steps(job.workspace, version))
    if waiting and job.version.selection.active and not job.settings.label_studio:
        to_map = f"\nTo map with the labels so far: surfacevis map-roads --version {version}"
        can_map = has_labels and is_town(job.workspace, version)
        return f"label this round: surfacevis label --version {version}{to_map if can_map else ''}"
    if waiting:
        return "\n".join([f"waiting for {waiting[0]}", *(f"Also waiting for {what}" for what in waiting[1:])])
    if not has_labels:
        return "all done."
    if users := _started_sets_that_unite(job):
        return f"all done. Its labels go into {', '.join(users)}."
    to_map = f"To map: surfacevis map-roads --version {version}. " if job.settings.imagery.source == "folder" else ""
    return f"all done. {to_map}To publish: surfacevis release --version {version}"


def _started_sets_that_unite(job: Job) -> list[str]:
    catalog, found = job.workspace.versions, []
    for name in started(job.workspace):
        with suppress(UserError):  # a broken recipe says so in its own status
            if any(catalog.resolve(source)[0].name == job.version.name for source in catalog[name].labels):
                found.append(name)
    return found


def _step_row(runner: Runner, step: Step, ways_back: list[WayBack]) -> StepRow:
    state, record = runner.state(step), runner.record(step)
    return StepRow(
        key=step.key,
        step=step.number,
        title=step.title,
        version=step.owner,
        chunk=step.chunk,
        state=state.name,
        reason=state.reason or None,
        since=state.since,
        goes_back_to=[way.to.key for way in ways_back if way.starts_at(step)],
        finished_at=record.finished_at if record else None,
        summary=record.summary() if record else None,
        kept=record.kept if record else None,
        dropped=(record or Record()).dropped,
        notes=(record or Record()).notes,
    )


def _class_rows(job: Job, labelled: LabelFacts) -> list[ClassRow]:
    selected = Select(job).facts.classes
    names = dict.fromkeys([*selected, *(name for name in job.settings.classes.names if labelled.classes.get(name))])
    rows: list[ClassRow] = []
    for name in names:
        facts = selected.get(name)
        rows.append(
            {
                "class": name,
                "quota": facts.quota if facts else None,
                "eligible": facts.eligible if facts else None,
                "selected": facts.selected if facts else None,
                "labelled": labelled.classes.get(name, 0),
                "short_because_of": facts.short if facts else None,
            }
        )
    return rows
