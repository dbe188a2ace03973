"""Linking the annotators' names in the settings to the Label Studio accounts that answer their tasks."""

from collections import Counter
from operator import attrgetter
from typing import TYPE_CHECKING

from surfacevis.annotation.answers import PAGE, Answer
from surfacevis.config.people import is_numbered, person_name
from surfacevis.config.settings import Settings
from surfacevis.config.version import Version
from surfacevis.errors import UserError, nearest

if TYPE_CHECKING:
    from surfacevis.annotation.history import Recorded


def annotators(settings: Settings, version: Version) -> list[str]:
    """The people who get new tasks."""
    given = listed_names(settings, version) or version.annotators or settings.annotators
    return given if isinstance(given, list) else [f"annotator{number}" for number in range(1, given + 1)]


def listed_names(settings: Settings, version: Version) -> list[str]:
    """Empty if the settings give only numbers. The workspace's names override a version's number."""
    return next((given for given in (version.annotators, settings.annotators) if isinstance(given, list)), [])


def has_left(name: str, listed: list[str]) -> bool:
    """Whether the name was removed from the list. Replacing a number with names removes nobody."""
    return bool(listed) and name not in listed and (not is_numbered(name) or any(map(is_numbered, listed)))


def one_of(typed: str, names: list[str], version: str) -> str:
    if (name := person_name(typed)) not in names:
        raise UserError(f"There is no '{typed}' among the annotators of {version}. {nearest(name, names)}")
    return name


class Names:
    """Label Studio has no assignments, so an annotator is the account that has answered most of their tasks."""

    def __init__(self, records: "list[Recorded]") -> None:
        authors = Counter(map(attrgetter("answer.assigned_to", "answer.annotator", "answer.tool"), records))
        self._emails = {answer.annotator: answer.email for answer, _, _ in records if answer.email}
        self._account_of: dict[str, str] = {}
        self._name_of: dict[str, str] = {}
        for (name, account, tool), _ in authors.most_common():
            if name and tool != PAGE and self._account_of.setdefault(name, account) == account:
                self._name_of.setdefault(account, name)
        lists = Counter(account for name, account in {author[:2] for author in authors} if name)
        self.accounts_in_several_lists = {account for account, count in lists.items() if count > 1}

    def account(self, annotator: str) -> str:
        """The account's email or user number, for display."""
        return self._emails.get(annotator) or (f"user {annotator}" if annotator.isdecimal() else annotator or "unnamed")

    def person(self, answer: Answer) -> str:
        """The annotator's name. For someone who only helped in another person's project, their account."""
        is_own_task = self._account_of.get(answer.assigned_to) == answer.annotator
        if answer.assigned_to and (is_own_task or answer.annotator == answer.assigned_to):
            return answer.assigned_to
        return self._name_of.get(answer.annotator) or self.account(answer.annotator)

    def is_by(self, answer: Answer, typed: str) -> bool:
        return not self.spellings(answer).isdisjoint({typed.strip().lower(), "-".join(typed.lower().split())})

    def spellings(self, answer: Answer) -> set[str]:
        """Every value of `--by` that matches the author of an answer."""
        user = f"user {answer.annotator}" if answer.annotator.isdecimal() else ""
        names = (answer.annotator, user, self.person(answer), self._emails.get(answer.annotator))
        return {name.lower() for name in names if name}
