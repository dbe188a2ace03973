"""Who has what open, and whose work stands out. Step 7 records it, and `status` and the report show it."""

import shlex
from collections.abc import Iterable

from pydantic import Field

from surfacevis.runner.stage import Facts
from surfacevis.text import count


class Workload(Facts):
    name: str
    version: str
    open: int = 0
    since: str | None = None
    """When their oldest open task went out."""
    answers: int = 0
    flags: list[str] = Field([])
    decided_alone: int = 0
    """The labels that `labels recheck` would send to others."""


def flag_lines(people: Iterable[Workload]) -> list[str]:
    """A sentence for each flagged person, with what to do."""
    lines = []
    for person in (person for person in people if person.flags):
        command = shlex.join(["surfacevis", "labels", "recheck", "--by", person.name, "--version", person.version])
        advice = (
            f"Nobody else saw {count(person.decided_alone, 'photo')} that they labelled. For a second look: {command}"
            if person.decided_alone
            else "Someone else has seen, or will see, each photo that they labelled there."
        )
        lines.append(f"In {person.version}, {person.name} {'; '.join(person.flags)}. {advice}")
    return lines
