"""What step 7 says about files and answers that did not count."""

from collections import Counter

from surfacevis.annotation.history import Recorded
from surfacevis.annotation.ids import ROUNDED_ADVICE, may_be_rounded
from surfacevis.annotation.intake import Findings
from surfacevis.annotation.rounds import Rounds


def notes_on(findings: Findings, rounds: Rounds, version: str) -> list[str]:
    files = {
        "are not exports and were passed over": findings.strays,
        f"were not read, because they are outside annotations/{version}/": findings.misplaced,
        "repeat an earlier table byte for byte, and so are no new round": findings.copies,
    }
    notes = list(findings.problems)
    notes += [f"{len(names):,} files {what}: {', '.join(names[:5])}" for what, names in files.items() if names]
    if rounds.unknown:
        cause = _likely_cause(rounds, version)
        notes.append(f"{_examples(rounds.unknown)} name unknown photos, and count for nothing.{cause}")
    if rounds.refused:
        notes.append(f"{_examples(rounds.refused)} name no class, and count for nothing. Mend their type or quality.")
    if reasons := Counter(rounds.taken_back.values()):
        counts = "; ".join(f"{count:,} {reason}" for reason, count in sorted(reasons.items()))
        notes.append(f"{reasons.total():,} answers no longer count: {counts}.")
    return notes + [
        f"{rounds.names.account(account)} answered {count:,} photos in the projects of several annotators, "
        "and only the last answer counts. Give each person an account of their own."
        for account, count in _merged_votes(rounds).items()
    ]


def _merged_votes(rounds: Rounds) -> Counter[str]:
    """By account: the photos for which it answered several annotators' tasks, and so has a single vote."""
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
    return f"{len(records):,} answers ({examples}{', …' if records[3:] else ''})"
