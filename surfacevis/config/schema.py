"""The base of every settings model, and the value types that several share."""

import re
from typing import Annotated, Any, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainValidator,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from surfacevis.errors import nearest


class Layers(list[dict[str, Any]]):
    """One section of settings, from several files. A later file overrides an earlier one, key by key."""


def setting_name(typed: object) -> str:
    """Keys and choices may have any letter case, and a hyphen or a space for an underscore."""
    return re.sub(r"[\s-]+", "_", str(typed).strip().lower())


class Schema(BaseModel):
    """Rejects unknown keys. The docstring under a field is its entry in docs/settings.md."""

    model_config = ConfigDict(extra="forbid", frozen=True, populate_by_name=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def build(cls) -> None:
        """Make the validators of the sections first, or pydantic makes each twice: once more for its default."""
        if not cls.__pydantic_complete__:
            for field in cls.model_fields.values():
                if isinstance(section := field.default_factory, type) and issubclass(section, Schema):
                    section.build()
            cls.model_rebuild()

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, content: Any) -> Any:
        if not isinstance(content, dict | Layers):
            return content
        fields = cls.model_fields | {field.alias: field for field in cls.model_fields.values() if field.alias}
        merged: dict[str, Any] = {}
        for layer in content if isinstance(content, Layers) else [content]:
            for typed, value in layer.items():
                key = setting_name(typed)
                if key not in fields:
                    context = {"key": str(typed), "hint": nearest(key, fields)}
                    raise PydanticCustomError("unknown_setting", "'{key}' is not a setting. {hint}", context)
                earlier = merged.get(key)
                if isinstance(value, dict) and isinstance(earlier, dict | Layers):
                    merged[key] = Layers([*(earlier if isinstance(earlier, Layers) else [earlier]), value])
                elif value is not None or type(None) in get_args(fields[key].annotation):
                    merged[key] = value  # a section with all its lines commented out is None: keep the default
        return merged

    @field_validator("*", mode="wrap")
    @classmethod
    def _read_value(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """Accept a choice in any letter case, and a list without its brackets."""
        try:
            return validate(value)
        except ValidationError as error:
            faults = {fault["type"] for fault in error.errors() if len(fault["loc"]) <= 1}
            if "list_type" in faults and isinstance(value, str):
                return cls._read_value([item.strip() for item in value.split(",")], validate)
            if "literal_error" in faults and isinstance(value, str | list):
                return validate(setting_name(value) if isinstance(value, str) else list(map(setting_name, value)))
            raise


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
