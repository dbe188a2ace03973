"""The recipe of a version: the keys of configs/NAME.yaml."""

import re
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PlainValidator, PositiveInt, model_validator

from surfacevis.config.imagery import Size
from surfacevis.config.people import Annotators
from surfacevis.config.schema import Area, Number, Schema, Word

TEST_SET = "test"
WHOLE = "all"  # the chunk of a version that has no chunks
AUDIT = "audit"
REVIEWS = {"type": "type-review", "quality": "quality-review"}
EARLIER = "earlier"  # in `learn_from`: this version's chunks before the one that is filtered


def _amount(value: Any) -> int | Literal["all"]:
    if value == "all":
        return "all"
    if not str(value).isdecimal():
        raise ValueError("it should be a whole number, or 'all'")
    return int(value)


def _day(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if found := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", value):
        return date(*map(int, found.groups()))
    if found := re.fullmatch(r"(\d\d?)\.(\d\d?)\.(\d{4})", value):
        return date(*map(int, reversed(found.groups())))
    raise ValueError("write the date as year-month-day, such as 2021-06-01")


Amount = Annotated[int | Literal["all"], PlainValidator(_amount)]
Travel = Literal["auto", "car", "bike", "foot"]
Day = Annotated[date, BeforeValidator(_day)]


class Tiles(Schema):
    strategy: Literal["all", "random", "per_class"] = "all"
    """`all`: every tile. `random`: `count` random tiles. `per_class`: `count` tiles for each class, among the tiles
    with many roads of that class."""
    count: PositiveInt = 1000
    """How many tiles to select: in total with `random`, or for each class with `per_class`."""
    area: Area | None = None
    """A smaller area than the workspace's, for this version only."""
    min_images: NonNegativeInt = 1
    """Skip tiles with fewer photos than this."""
    min_tagged_roads: NonNegativeInt = 0
    """Do not request tiles with fewer roads than this that have both `surface` and `smoothness`."""
    quantile: Number = Field(0.5, ge=0, le=1)
    """With `per_class`: how many roads of the class a tile needs. 0.5 means at least the median of the tiles that
    have such roads."""
    favour_roads: Number = Field(0, ge=0, le=10)
    """With `random`: prefer tiles with many roads, which saves requests but favours towns. A tile's weight is its
    number of roads to this power."""
    avoid: list[str] = Field([])
    """Do not select tiles that these versions use."""
    extra_rounds: int = Field(0, ge=0, le=20)
    """If a class has too few photos, select `count` more tiles for it, up to this many times."""
    hold_out: Number = Field(0, ge=0, lt=1)
    """The share of the photos to keep for testing. They are taken as whole tiles, at one edge of the area."""


class Matching(Schema):
    max_distance_m: Number = Field(2, gt=0, le=100)
    """A photo must be closer than this to its road, in metres."""
    trim: Number = Field(0.1, ge=0, lt=0.5)
    """Photos near the ends of a way get no match, because junctions are ambiguous. This is the length of each end,
    as a share of the way."""
    roads: Literal["all", "car"] = "all"
    """`all`: match photos to any road. `car`: only to roads that are open to cars."""
    rule: Literal["nearest", "any", "track"] = "nearest"
    """`nearest`: use the nearest way, even without tags. `any`: use any tagged road within the distance. `track`:
    match each sequence as a route through the network, without `max_distance_m` and `trim`."""
    travel: Travel = "auto"
    """With `track`: how the camera travelled, by `car`, `bike` or `foot`. `auto` decides from the speed of each
    sequence."""


class Photos(Schema):
    panoramas: bool = False
    """Whether to use 360° panoramas."""
    since: Day | None = Field(None, alias="from")
    """The first day to use, in UTC. Any time filter also drops photos dated before 2001 or in the future."""
    until: Day | None = None
    """The last day to use, in UTC."""
    months: list[Annotated[int, Field(ge=1, le=12)]] | None = Field(None, min_length=1)
    """The months to use, from 1 to 12, in local time."""
    hours: tuple[Annotated[int, Field(ge=0, le=24)], Annotated[int, Field(ge=0, le=24)]] | None = None
    """The hours to use, in local time: `[8, 18]` means from 08:00 until 18:00."""
    exclude_highways: list[str] = Field(["motorway", "motorway_link"])
    """Drop photos on roads with these OSM `highway` values."""

    @model_validator(mode="after")
    def _ranges_are_not_empty(self) -> "Photos":
        if self.since and self.until and self.since > self.until:
            raise ValueError("'from' is after 'until'")
        if self.hours and self.hours[0] == self.hours[1]:
            raise ValueError("'hours' starts and ends at the same time")
        return self


class Active(Schema):
    round: int = Field(20, ge=1, le=1000)
    """How many photos go to people at a time, test photos included."""
    candidates: int = Field(5000, ge=1, le=100_000)
    """How many photos the model can choose from. They are selected within the caps, and all are downloaded."""


class Selection(Schema):
    per_class: PositiveInt | None = None
    """How many photos to select of each class. In the test set: of each city. Default: as many as the caps allow."""
    total: PositiveInt | None = None
    """How many photos to select in total."""
    classes: list[str] | None = Field(None, min_length=1)
    """Select only these classes, each written as `type` or `type/quality`. Default: all."""
    other_classes: bool = False
    """Also select photos whose `surface` and `smoothness` tags do not form one of the classes."""
    max_per_sequence: PositiveInt | None = None
    """The most photos from one sequence."""
    max_per_tile: PositiveInt | None = None
    """The most photos from one tile."""
    max_per_cell: PositiveInt | None = None
    """The most photos from one cell of a square grid."""
    cell_m: Number = Field(100, ge=1)
    """The width of a grid cell, in metres."""
    caps: Literal["global", "per_class"] = "global"
    """`global`: the three `max_per` limits count all classes together. `per_class`: they apply to each class
    separately."""
    prefer_highways: list[str] = Field(["pedestrian", "cycleway"])
    """Select photos on roads with these OSM `highway` values first."""
    prefer_up_to: NonNegativeInt = 0
    """How many photos of each class to select from those roads first."""
    active: Active | None = None
    """Active learning: the model chooses up to `total` photos, a few at a time, and learns from each round of
    answers. `per_class` is ignored."""


class Filter(Schema):
    learn_from: list[str] = Field([EARLIER], min_length=1)
    """The labels to train the filter's model on: versions (`V`), chunks (`V/chunk`), or `earlier` for the earlier
    chunks of this version."""


class ChunkRecipe(Schema):
    per_class: Amount = 0
    """How many photos of each class the chunk gets. `all`: all that are not in an earlier chunk."""
    classes: dict[str, Amount] = Field({})
    """The number of photos for particular classes, such as `{sett: 50, asphalt/bad: all}`."""
    inter_rater: bool = False
    """Every annotator labels every photo of the chunk, without pre-labels. Use this to measure agreement."""
    filter: Filter | None = None
    """Give people only the photos that look usable, and on whose type OSM and the model agree."""

    @model_validator(mode="after")
    def _asks_for_photos(self) -> "ChunkRecipe":
        if not (self.per_class or self.classes):
            raise ValueError("a chunk needs 'per_class' or 'classes'")
        return self


class Audit(Schema):
    of: str
    """The pool, or the `V/chunk`, whose discarded photos are checked."""
    share: Number = Field(0.1, gt=0, le=1)
    """The share of the discarded photos that people label."""


class Version(Schema):
    name: str = ""
    """Set from the file's name."""
    extends: str | None = None
    """The version to copy all other keys from. A list that you write replaces the whole list, and so does `chunks`."""
    description: str = ""
    """One line, shown by `surfacevis versions`."""
    kind: Literal["pool", "labelled", "test"] = "pool"
    """A `pool` selects photos for people to label (steps 1–7). A `labelled` set combines the labels of other
    versions (steps 7–9). `test` is for the test set."""
    seed: NonNegativeInt = 1
    """The seed for all random choices. Change it to select other photos."""
    tiles: Tiles = Field(default_factory=Tiles)
    """Step 1: which tiles to take photos from."""
    matching: Matching | None = Field(default_factory=Matching)
    """Step 3: how photos are matched to roads. `null`: select photos without using OSM tags."""
    top_up: str | None = None
    """Take further photos from the tiles of this pool. The photos that it selected are not used again, but count
    towards the caps."""
    draws_from: list[str] = Field([])
    """Select from the photos of these pools (`V`) or chunks (`V/chunk`), instead of from tiles."""
    photos: Photos = Field(default_factory=Photos)
    """Step 4: which photos can be selected."""
    selection: Selection = Field(default_factory=Selection)
    """Step 4: how many photos to select."""
    chunks: dict[Word, ChunkRecipe] = Field({})
    """Named parts of the selection, which people label in this order. `{}`: one chunk, named `all`."""
    image_size: Size = "1024"
    """Step 5: the width of the downloaded photos, in pixels."""
    annotate: Literal["all", "finds", "none"] = "all"
    """What people label: `all` chunks, only the `finds` of a search for rare classes, or `none`."""
    annotators: Annotators | None = None
    """Annotators for this version only. A number is ignored if the workspace lists names."""
    learn_from: list[str] = Field([])
    """The versions (`V`) or chunks (`V/chunk`) whose labels `find` uses as examples."""
    labels: list[str] = Field([])
    """The versions (`V`) or chunks (`V/chunk`) that a labelled set combines. If a photo is in several, the last one
    counts."""
    types: list[str] | None = Field(None, min_length=1)
    """Keep only photos labelled with these types in a labelled set."""
    review: list[Literal["type", "quality"]] = Field([])
    """The reviews that `run` gives to people: `type` (step 8), `quality` (step 9) or both."""
    review_types: list[str] | None = Field(None, min_length=1)
    """Review only the photos labelled with these types."""
    audit: Audit | None = None
    """Check the filter: people label a random share of the photos that it discarded."""

    @model_validator(mode="after")
    def _keys_are_compatible(self) -> "Version":
        if (self.kind == "labelled") != bool(self.labels):
            raise ValueError("a labelled set needs both 'kind: labelled' and a list of 'labels'")
        if self.top_up and self.draws_from:
            raise ValueError("give 'top_up' or 'draws_from', not both")
        if not self.matching and self.tiles.strategy == "per_class":
            raise ValueError("'tiles.strategy: per_class' needs OSM tags, but 'matching' is null")
        if self.selection.active and (self.chunks or self.kind != "pool" or self.annotate != "all"):
            raise ValueError(
                "'selection.active' is for a pool without 'chunks', with 'annotate: all'. "
                "Remove those, or set 'selection: {active: null}'"
            )
        if taken := {TEST_SET, AUDIT, *REVIEWS.values()} & set(self.chunks):
            raise ValueError(f"the chunk name '{taken.pop()}' is reserved. Choose another")
        return self

    @property
    def chunk_names(self) -> list[str]:
        return [] if self.kind == "labelled" else list(self.chunks) or [WHOLE]

    @property
    def chunk_sizes(self) -> list[tuple[str, Amount, list[tuple[str, Amount]]]]:
        """The part of the chunks' settings that step 4 depends on, in the chunks' order."""
        return [(name, chunk.per_class, list(chunk.classes.items())) for name, chunk in self.chunks.items()]

    @property
    def has_matching(self) -> bool:
        return self.matching is not None

    @property
    def pools(self) -> list[str]:
        """The pools that this version selects from, if it does not use tiles."""
        return [self.top_up] if self.top_up else self.draws_from

    def filter_sources(self, chunk: str) -> list[str]:
        """The labels that a chunk's filter learns from, with `earlier` spelt out. Empty if it has no filter."""
        recipe = self.chunks.get(chunk)
        if not (recipe and recipe.filter):
            return []
        earlier = [f"{self.name}/{name}" for name in self.chunk_names[: self.chunk_names.index(chunk)]]
        return [part for source in recipe.filter.learn_from for part in (earlier if source == EARLIER else [source])]

    @property
    def references(self) -> list[str]:
        """Every other version or chunk that this one needs in order to run."""
        filters = [source for chunk in self.chunks.values() if chunk.filter for source in chunk.filter.learn_from]
        single = [self.top_up, self.audit and self.audit.of]
        named = [*self.labels, *self.draws_from, *self.tiles.avoid, *single, *filters]
        return [source for source in named if source and source != EARLIER]
