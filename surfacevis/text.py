"""Plain tables for the terminal."""

from collections.abc import Iterable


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
