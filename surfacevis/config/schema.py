"""The base of every settings model."""

from pydantic import BaseModel, ConfigDict


class Schema(BaseModel):
    """Unknown keys are errors, and the text under a field is its entry in the settings reference."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        populate_by_name=True,
        allow_inf_nan=False,
        defer_build=True,
    )
