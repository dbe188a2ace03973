"""What every `predict` of a folder shares."""

from dataclasses import dataclass, field
from pathlib import Path

from surfacevis.errors import UserError


@dataclass
class Outcome:
    """How many inputs gave a result, and a message for each that did not."""

    output: Path
    done: int = 0
    skipped: list[str] = field(default_factory=list)

    def require_any(self) -> None:
        if not self.done:
            raise UserError(self.skipped[0] if len(self.skipped) == 1 else "None of the inputs could be used.")

    def summary(self, what: str) -> str:
        skipped = f" Skipped {len(self.skipped)}, for the reasons above." if self.skipped else ""
        return f"Wrote {what} to {self.output}: {self.done}.{skipped}"


def guard_inputs(source: Path, *outputs: Path) -> None:
    """Results are named after their pictures, so in the same folder they would replace them."""
    folder = source if source.is_dir() else source.parent
    for output in outputs:
        if output.is_file():
            raise UserError(f"{output} is a file. Give -o a folder.")
        if output.resolve() == folder.resolve():
            raise UserError(f"The results would replace the pictures in {folder}. Give -o another folder.")
