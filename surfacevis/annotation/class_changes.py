"""Refusing a change of the classes that would leave people's answers without a class.

Batches and answers record the classes of their time. With the classes unchanged, the check reads one small file.
"""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from surfacevis.annotation.answers import Answer, standing, tidy
from surfacevis.annotation.history import History
from surfacevis.annotation.ledger import Ledger, all_ledgers, export_files
from surfacevis.annotation.upgrade import classes_before_upgrade, record_upgrade
from surfacevis.config.classes import Classes
from surfacevis.config.settings import SETTINGS_FILE
from surfacevis.errors import UserError, nearest
from surfacevis.files import write_json
from surfacevis.progress import log
from surfacevis.runner.workspace import Workspace
from surfacevis.text import count


def check_classes(workspace: Workspace, *, read_only: bool = False) -> None:
    """Raise a UserError if existing answers would lose their class. Call it before any work that uses classes.

    Unless `read_only`, it then records the classes as accepted, and records the upgrade from release 0.1.0.
    """
    classes = workspace.settings.classes
    current = {"names": classes.names, "renamed": classes.renamed}
    if _accepted(workspace) == current:
        return
    ledgers = list(all_ledgers(workspace))
    refuse_orphans(ledgers)
    if ledgers and not read_only:
        _warn_of_unknown_names(classes, _accepted(workspace))
        with suppress(PermissionError):  # a read-only workspace is simply checked each time
            for ledger in ledgers:
                record_upgrade(ledger)
            write_json(_accepted_file(workspace), current)


def refuse_orphans(ledgers: list[Ledger]) -> None:
    """Step 7 checks again, because new answers can come from a form that still has the old classes."""
    orphans = {ledger.version: found for ledger in ledgers if (found := _orphans(ledger))}
    if orphans:
        raise UserError(_message(orphans, ledgers[0].workspace.settings.classes))


def _warn_of_unknown_names(classes: Classes, accepted: dict) -> None:
    """Warn of a misspelt old name in `renamed`. It is not an error, because the name may be an OSM tag."""
    names = {part for name in accepted.get("names", []) for part in name.split("/")}
    for old in sorted(classes.renamed.keys() - names - accepted["renamed"].keys()) if names else ():
        log.warning(f"classes.renamed: no type or quality was called '{old}'. {nearest(old, names)}")


def _accepted_file(workspace: Workspace) -> Path:
    return workspace.data / "classes.json"


def _accepted(workspace: Workspace) -> dict:
    with suppress(OSError, ValueError):
        return dict(json.loads(_accepted_file(workspace).read_bytes()))
    return {}


def _orphans(ledger: Ledger) -> list[tuple[str, str]]:
    """The photo and class of each answer that decides a label, and whose class existed once but does not now."""
    classes, entries = ledger.workspace.settings.classes, ledger.entries("handout", "revision", "answers")
    before_upgrade = classes_before_upgrade(ledger) if any("classes" not in one.details for one in entries) else []
    classes_at = {entry.number: set(entry.details.get("classes", before_upgrade)) for entry in entries}
    accepted = set(_accepted(ledger.workspace).get("names", []))
    former = accepted.union(*classes_at.values())
    lost = {tidy(name): name for name in former if classes.current_name(name) not in classes.names}
    lost = {key: name for key, name in lost.items() if key not in set(map(tidy, classes.names))}
    if not lost:
        return []

    def lost_class(answer: Answer) -> str | None:
        return None if answer.nostreet else lost.get(f"{tidy(answer.surface)}/{tidy(answer.smoothness)}")

    history = History(ledger)
    given = [(record.answer, classes_at[record.entry.number]) for record in history.counting()]
    given += [(answer, accepted or former) for answer in _unread_answers(history)]
    # A correction with a class that had already been removed is a wrong row. Step 7 reports those.
    answers = [
        answer
        for answer, classes_then in given
        if not answer.from_table or lost_class(answer) in {None, *classes_then, *accepted}
    ]
    corrections = {answer.image_id: answer for answer in answers if answer.from_table}
    votes = standing(answer for answer in answers if answer.image_id not in corrections)
    deciding = (*corrections.values(), *votes.values())
    return [(answer.image_id, name) for answer in deciding if (name := lost_class(answer))]


def _unread_answers(history: History) -> Iterator[Answer]:
    from surfacevis.annotation.exports import read_export

    ledger = history.ledger
    for path in export_files(ledger.workspace, ledger.version):
        if path.is_relative_to(ledger.folder.parent) and not history.has_read(path):
            with suppress(UserError):  # step 7 reports a damaged file
                export = read_export(path)
                yield from export.answers if export else []


def _message(orphans: dict[str, list[tuple[str, str]]], classes: Classes) -> str:
    counts = Counter(name for found in orphans.values() for _, name in found)
    listed = ", ".join(f"{name} ({number:,})" for name, number in counts.most_common(5))
    version, ((photo, _), *_) = next(iter(orphans.items()))
    types = {kind: list(grades) for kind, grades in classes.types.items()}
    usual_order = {name: position for position, name in enumerate(Classes().names)}
    for name in sorted(counts, key=lambda name: (usual_order.get(name, len(usual_order)), name)):
        kind, _, grade = classes.current_name(name).partition("/")
        types[kind] = list(dict.fromkeys([*types.get(kind, []), grade]))
    kept = ", ".join(f"{kind}: [{', '.join(grades)}]" for kind, grades in types.items())
    return (
        f"{SETTINGS_FILE}: with these classes, {count(counts.total(), 'answer')} in {', '.join(orphans)} would have "
        f"no class: {listed}{f' and {len(counts) - 5} more' if len(counts) > 5 else ''}. No label was changed.\n"
        f"To add a class, list the others too, because `types` and `qualities` replace the whole list. "
        f"The answers need at least: types: {{{kept}}}\n"
        "To rename a type or a quality, or to merge it into another: classes: {renamed: {OLD: NEW}}\n"
        f"To remove a class, first correct its photos, or retract their answers: "
        f"surfacevis labels retract {photo} --version {version}"
    )
