"""Who labels, and how their work is checked."""

import re
from typing import Annotated, Any
from unicodedata import normalize

from pydantic import Field, PlainValidator

from surfacevis.config.schema import Number, Schema

MAX_ANNOTATORS = 100
_NUMBERED = re.compile(r"annotator\d+")


def person_name(typed: object) -> str:
    """The standard spelling of a name: `Ana Maria` becomes `ana-maria`, and `2` becomes `annotator2`."""
    name = "-".join(normalize("NFC", str(typed)).lower().split())
    return f"annotator{name}" if name.isdecimal() else name


def is_numbered(name: str) -> bool:
    return bool(_NUMBERED.fullmatch(name))


def _annotators(value: Any) -> int | list[str]:
    if not isinstance(value, str | list | int | float) or isinstance(value, bool):
        raise ValueError("give a number, or a list of names such as [ana, ben]")
    if not isinstance(value, list) and re.fullmatch(r"[-+\d.,\s]+", str(value)):
        count = re.fullmatch(r"\+?(\d{1,3})(\.0*)?", str(value).strip())
        if not (count and 1 <= int(count[1]) <= MAX_ANNOTATORS):
            raise ValueError(f"give a whole number from 1 to {MAX_ANNOTATORS}, or a list of names")
        return int(count[1])
    typed = value if isinstance(value, list) else re.split("[,;]", str(value))
    names = [person_name(name) for name in typed if name not in (None, "")]
    if not 1 <= len(names) <= MAX_ANNOTATORS:
        raise ValueError(f"list 1 to {MAX_ANNOTATORS} names")
    for name in names:
        if not re.fullmatch(r"\w[\w-]{0,29}", name):
            raise ValueError(f"'{name}' becomes a file name, so use up to 30 letters, digits, '_' and '-'")
        if names.count(name) > 1:
            raise ValueError(f"'{name}' is listed twice. Give each person a name of their own")
    return names


Annotators = Annotated[int | list[str], PlainValidator(_annotators)]


class Checks(Schema):
    second_opinions: Number = Field(0.05, ge=0, le=1)
    """The share of each chunk that two people label, if there are several annotators. Two people always label test
    photos."""
    decoys: Number = Field(0, ge=0, le=0.5)
    """Decoys per task with a suggestion, such as 0.05. A decoy is a photo with a known label, shown with a wrong
    suggestion to test the annotator."""
