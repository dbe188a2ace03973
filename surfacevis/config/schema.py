"""The base of every settings model, and the value types that several share."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, PlainValidator


class Schema(BaseModel):
    """Unknown keys are errors, and the text under a field is its entry in the settings reference."""

    model_config = ConfigDict(extra="forbid", frozen=True, populate_by_name=True, allow_inf_nan=False, defer_build=True)


Box = tuple[float, float, float, float]


def _area(value: Any) -> Box | str:
    if isinstance(value, str):
        if not re.fullmatch(r"[-+\d.,;\s]+", value):
            return value
        value = re.split(r"[,;\s]+", value.strip())
    try:
        west, south, east, north = map(float, value)
    except (TypeError, ValueError):
        raise ValueError("give [west, south, east, north] with decimal points, or a polygon file") from None
    if not (-180 <= west < east <= 180 and -90 <= south < north <= 90):
        raise ValueError("the order is [west, south, east, north], in degrees, with west < east and south < north")
    return west, south, east, north


def _url(value: str) -> str:
    if not re.fullmatch(r"https?://[^\s/?#]+[^\s?#]*", value):
        raise ValueError("it should be an address such as https://example.org")
    return value.rstrip("/")


def _word(value: str) -> str:
    if not re.fullmatch(r"\w[\w-]{0,49}", value):
        raise ValueError("names become file names, so use up to 50 letters, digits, '_' and '-'")
    return value


def _decimal_point(value: Any) -> Any:
    # "1,000" could be one or a thousand, so it stays an error.
    return re.sub(r"^(0|\d+(?=,\d\d?$)),(\d+)$", r"\1.\2", value) if isinstance(value, str) else value


Area = Annotated[Box | str, PlainValidator(_area)]
Url = Annotated[str, AfterValidator(_url)]
Word = Annotated[str, AfterValidator(_word)]
Number = Annotated[float, BeforeValidator(_decimal_point)]
