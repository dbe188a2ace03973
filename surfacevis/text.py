"""Text for the terminal: plain tables, and results that read as lines."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any


class Lines(Sequence[str]):
    """A typed result that is also the lines that its command prints, as docs/python.md promises of some calls."""

    @abstractmethod
    def describe(self) -> Iterator[str]: ...

    def __iter__(self) -> Iterator[str]:
        return self.describe()

    def __getitem__(self, index: Any) -> Any:
        return list(self.describe())[index]

    def __len__(self) -> int:
        return sum(1 for _ in self.describe())


def count(number: int, noun: str, plural: str | None = None) -> str:
    """`1 photo`, `1,200 photos`. Give the `plural` where adding an s is wrong."""
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def kilometres(length_km: float) -> str:
    """`12.3`, but `0.04` for a length that would otherwise read as none. Halves round up, as in spreadsheets."""
    return f"{length_km + 1e-9:,.{2 if 0.005 <= length_km < 0.05 else 1}f}"


def some_of(names: list[str]) -> str:
    """The first five, and how many more there are."""
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if names[5:] else "")


def _cell(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    if isinstance(value, float):
        return f"{value:.3g}"
    return f"{value:,}" if type(value) is int else "" if value is None else str(value)


def columns(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    """Aligned columns, numbers to the right. Lines are never wrapped or cut, so that grep finds them whole."""
    table: list[list[object]] = [[*header], *([*row] for row in rows)]
    lines: list[list[str]] = [[] for _ in table]
    for column in zip(*table, strict=True):
        cells = list(map(_cell, column))
        pad = str.rjust if any(isinstance(value, int | float) for value in column) else str.ljust
        width = max(map(len, cells))
        for line, cell in zip(lines, cells, strict=True):
            line.append(pad(cell, width))
    return "\n".join("  ".join(line).rstrip() for line in lines)
