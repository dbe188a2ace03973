"""The classes of a dataset, and how OSM tags map onto them."""

import re
from typing import Annotated

from pydantic import ConfigDict, Field, ValidationInfo, field_validator, model_validator

from surfacevis.config.schema import Schema, Word
from surfacevis.errors import nearest

_FOUR_GRADES = ["excellent", "good", "intermediate", "bad"]


class Classes(Schema):
    """A class is a surface type with a quality, written `type/quality`."""

    model_config = ConfigDict(validate_default=True)  # so that `renamed` applies to the default classes too

    renamed: dict[Word, Word] = Field({})
    """Renames types and qualities: `{old: new}`. Existing answers and OSM tags then count as the new name. Give two
    the same new name to merge them."""
    qualities: list[Word] = Field(["excellent", "good", "intermediate", "bad", "very_bad"], min_length=1)
    """All qualities, from best to worst."""
    types: dict[Word, Annotated[list[Word], Field(min_length=1)]] = Field(
        {
            "asphalt": _FOUR_GRADES,
            "concrete": _FOUR_GRADES,
            "paving_stones": _FOUR_GRADES,
            "sett": ["good", "intermediate", "bad"],
            "unpaved": ["intermediate", "bad", "very_bad"],
        },
        min_length=1,
    )
    """All surface types, each with its possible qualities."""
    surface_tags: dict[str, list[str]] = Field(
        {
            "concrete": ["concrete:plates", "concrete:lanes"],
            "sett": ["cobblestone", "unhewn_cobblestone", "cobblestone:flattened"],
            "unpaved": ["compacted", "gravel", "fine_gravel", "ground", "dirt", "earth", "grass", "sand"],
        }
    )
    """For each type, the OSM `surface` values that mean it. The type's own name always does."""
    smoothness_tags: dict[str, list[str]] = Field(
        {
            "excellent": ["perfect", "very_good"],
            "very_bad": ["horrible", "very_horrible", "impassable"],
        }
    )
    """For each quality, the OSM `smoothness` values that mean it. The quality's own name always does."""
    # Excluded from dumps, so that editing a description makes no step run again.
    descriptions: dict[str, Annotated[str, Field(max_length=2000)]] = Field({}, exclude=True)
    """Your description of a `type` or a `type/quality`. Annotators see it in the guide, and the model uses it when
    there are no labels."""

    @field_validator("renamed")
    @classmethod
    def _follow_chains(cls, renamed: dict[str, str]) -> dict[str, str]:
        """`{a: b, b: c}` becomes `{a: c, b: c}`."""
        final = {}
        for old in renamed:
            chain = [old]
            while renamed.get(chain[-1], chain[-1]) != chain[-1]:
                if renamed[chain[-1]] in chain:
                    raise ValueError(f"{' → '.join([*chain, renamed[chain[-1]]])} is a cycle. Remove one entry")
                chain.append(renamed[chain[-1]])
            final[old] = chain[-1]
        return {old: new for old, new in final.items() if old != new}

    @field_validator("qualities")
    @classmethod
    def _rename_qualities(cls, qualities: list[str], info: ValidationInfo) -> list[str]:
        return _renamed_list(qualities, info.data.get("renamed", {}))

    @field_validator("types", "surface_tags", "smoothness_tags")
    @classmethod
    def _rename_keys(cls, lists: dict[str, list[str]], info: ValidationInfo) -> dict[str, list[str]]:
        renamed = info.data.get("renamed", {})
        merged: dict[str, list[str]] = {name: [] for name in _renamed_list(list(lists), renamed)}
        for name, values in lists.items():
            merged[renamed.get(name, name)] += values
        if info.field_name == "types":
            return {kind: _renamed_list(grades, renamed) for kind, grades in merged.items()}
        return merged

    @field_validator("descriptions")
    @classmethod
    def _rename_described(cls, descriptions: dict[str, str], info: ValidationInfo) -> dict[str, str]:
        """If merged classes both have a description, keep the one written under the new name."""
        renamed = info.data.get("renamed", {})
        current = {
            key: "/".join(renamed.get(part.strip(), part.strip()) for part in key.split("/")) for key in descriptions
        }
        old_names_first = sorted(descriptions, key=lambda key: current[key] == key)
        return {current[key]: text for key in old_names_first if (text := descriptions[key].strip())}

    @model_validator(mode="after")
    def _names_are_declared(self) -> "Classes":
        used = {"types": ([quality for grades in self.types.values() for quality in grades], self.qualities)}
        for key, valid in (("surface_tags", list(self.types)), ("smoothness_tags", self.qualities)):
            if key in self.model_fields_set:
                used[key] = (list(getattr(self, key)), valid)
        used["renamed"] = (list(self.renamed.values()), [*self.types, *self.qualities])
        used["descriptions"] = (list(self.descriptions), [*self.types, *self.names])
        for key, (names, valid) in used.items():
            for name in names:
                if name not in valid:
                    raise ValueError(f"'{name}' in {key} is not declared. {nearest(name, valid)}")
        return self

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Every class as (type, quality), types in declared order and qualities best first."""
        return [(kind, grade) for kind, grades in self.types.items() for grade in self.qualities if grade in grades]

    @property
    def names(self) -> list[str]:
        return [f"{kind}/{grade}" for kind, grade in self.pairs]

    def current_name(self, name: str) -> str:
        """What a type, a quality or a `type/quality` is called now."""
        return "/".join(self.renamed.get(part, part) for part in name.split("/"))

    def original_name(self, name: str) -> str:
        """The name before any renaming. Random choices are seeded with it, so renaming selects the same photos."""
        if not self.renamed:
            return name
        defaults = Classes()
        kept = {*defaults.types, *defaults.qualities}
        originals = {new: old for old, new in reversed(self.renamed.items()) if new not in kept}
        return "/".join(originals.get(part, part) for part in name.split("/"))

    def expand(self, name: str) -> list[str]:
        """The classes that `type` or `type/quality` stands for."""
        return [known for known in self.names if name in (known, known.partition("/")[0])]

    def rank(self, quality: str) -> int:
        """1 for the best quality."""
        return self.qualities.index(quality) + 1

    def clean_surface(self, tag: str) -> str | None:
        """The type for an OSM value. An unknown value is returned in lower case. A list of several types gives None."""
        return _clean(tag, list(self.types), self.surface_tags, self.renamed)

    def clean_smoothness(self, tag: str) -> str | None:
        """As `clean_surface`, for a quality."""
        return _clean(tag, self.qualities, self.smoothness_tags, self.renamed)


def _renamed_list(names: list[str], renamed: dict[str, str]) -> list[str]:
    """Rename the items and keep their order. Merged items take the position of the name that already existed."""
    if not renamed:
        return names
    return list(dict.fromkeys(renamed.get(name, name) for name in names if renamed.get(name) not in names))


def _tidy(value: str) -> str:
    return "_".join(value.lower().split())


def _clean(tag: str, names: list[str], aliases: dict[str, list[str]], renamed: dict[str, str]) -> str | None:
    lookup = {_tidy(value): name for name in names for value in aliases.get(name, [])}
    lookup |= {_tidy(old): new for old, new in renamed.items() if new in names}
    lookup |= {_tidy(name): name for name in names}
    cleaned = {lookup.get(part, part) for part in map(_tidy, re.split("[;/]", tag)) if part}
    return cleaned.pop() if len(cleaned) == 1 else None
