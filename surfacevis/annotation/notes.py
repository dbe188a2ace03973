"""What step 7 says about files and answers that did not count."""

from collections import Counter

from surfacevis.annotation.history import Recorded
from surfacevis.annotation.ids import ROUNDED_ADVICE, may_be_rounded
from surfacevis.annotation.intake import Findings
from surfacevis.annotation.rounds import Rounds
from surfacevis.text import count, some_of


def notes_on(findings: Findings, rounds: Rounds, version: str) -> list[str]:
    files = {
        "not an export": findings.strays,
        f"outside annotations/{version}/": findings.misplaced,
        "an exact copy of earlier corrections": findings.copies,
    }
    notes = list(findings.problems)
    notes += [f"Ignored {count(len(names), 'file')} ({why}): {some_of(names)}" for why, names in files.items() if names]
    if rounds.unknown:
        cause = _likely_cause(rounds, version)
        notes.append(f"Ignored {_examples(rounds.unknown)}: the photo is unknown.{cause}")
    if rounds.refused:
        notes.append(f"Ignored {_examples(rounds.refused)}: the class is unknown. Correct the type or quality.")
    if reasons := Counter(rounds.taken_back.values()):
        counts = "; ".join(f"{number:,} {reason}" for reason, number in sorted(reasons.items()))
        notes.append(f"No longer counting {count(reasons.total(), 'answer')}: {counts}.")
    return notes + [
        f"{rounds.names.account(account)} answered {count(photos, 'photo')} in the projects of several annotators, "
        "and only the last answer counts. Give each person an account of their own."
        for account, photos in _merged_votes(rounds).items()
    ]


def _merged_votes(rounds: Rounds) -> Counter[str]:
    """For each account: how many photos it answered in several annotators' projects, which gives one vote."""
    counts: Counter[str] = Counter()
    for one in rounds.by_number.values() if rounds.names.accounts_in_several_lists else ():
        for answers in (answers for answers in one.answers.values() if len(answers) > 1):
            tasks = {(answer.annotator, answer.assigned_to) for answer in answers if answer.assigned_to}
            counts.update(name for name, lists in Counter(name for name, _ in tasks).items() if lists > 1)
    return counts


def _likely_cause(rounds: Rounds, version: str) -> str:
    batches = {record.answer.batch for record in rounds.unknown}
    if others := {batch.partition("/")[0] for batch in batches if batch.count("/") == 2} - {version}:
        return f" Their tasks are from {min(others)}: move the file to annotations/{min(others)}/."
    if any(may_be_rounded(record.answer.image_id) for record in rounds.unknown):
        return f" A spreadsheet may have rounded their ids. {ROUNDED_ADVICE}"
    if any(record.answer.kind == "corrections" for record in rounds.unknown):
        return f" Check the ids. To label photos that were never handed out: surfacevis import FILE --version {version}"
    return ""


def _examples(records: list[Recorded]) -> str:
    examples = ", ".join(f"{record.answer.image_id} in {record.file}" for record in records[:3])
    return f"{count(len(records), 'answer')} ({examples}{', …' if records[3:] else ''})"
