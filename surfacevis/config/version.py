"""A version of the dataset: a recipe, as data."""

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
    """Every tile; `count` random ones; or `count` for each class, among the tiles rich in its roads."""
    count: PositiveInt = 1000
    """How many tiles to draw, in all (`random`) or for each class (`per_class`)."""
    area: Area | None = None
    """Narrows the workspace's area, for this version."""
    min_images: NonNegativeInt = 1
    """A tile with fewer photos is passed over."""
    min_tagged_roads: NonNegativeInt = 0
    """A tile with fewer roads that have both tags is never asked for."""
    quantile: Number = Field(0.5, ge=0, le=1)
    """`per_class`: a tile needs this quantile of the class's road counts, over the tiles that have any."""
    favour_roads: Number = Field(0, ge=0, le=10)
    """`random`: a tile's chance grows with this power of its road count, which saves requests and favours towns."""
    avoid: list[str] = Field([])
    """Versions whose tiles are not drawn again."""
    extra_rounds: int = Field(0, ge=0, le=20)
    """While a quota is short, draw `count` more tiles for it, up to this many times."""
    hold_out: Number = Field(0, ge=0, lt=1)
    """This share of the photos, in whole tiles at one edge of the area, is kept apart for testing."""


class Matching(Schema):
    max_distance_m: Number = Field(2, gt=0, le=100)
    """A photo must be nearer than this to its road."""
    trim: Number = Field(0.1, ge=0, lt=0.5)
    """The share of a way, at each end, where a photo gets no match: junctions are ambiguous."""
    roads: Literal["all", "car"] = "all"
    """`car`: only roads open to cars give a match."""
    rule: Literal["nearest", "any", "track"] = "nearest"
    """`nearest`: the nearest way decides, tagged or not. `any`: a buffer; any tagged road in reach will do.
    `track`: a sequence is matched as a route through the network, and `max_distance_m` and `trim` do not apply."""
    travel: Travel = "auto"
    """With `track`: `car`, `bike` or `foot`. `auto` tells each sequence's way of travel from its speed."""


class Photos(Schema):
    panoramas: bool = False
    """Whether panoramas are kept."""
    since: Day | None = Field(None, alias="from")
    """The first day, in UTC. With any time filter, photos from a wrong camera clock are dropped."""
    until: Day | None = None
    """The last day, in UTC."""
    months: list[Annotated[int, Field(ge=1, le=12)]] | None = Field(None, min_length=1)
    """The months to keep, in local time."""
    hours: tuple[Annotated[int, Field(ge=0, le=24)], Annotated[int, Field(ge=0, le=24)]] | None = None
    """`[8, 18]` keeps 08:00 up to 18:00, local time."""
    exclude_highways: list[str] = Field(["motorway", "motorway_link"])
    """Photos on these kinds of road are dropped."""

    @model_validator(mode="after")
    def _ranges_hold_something(self) -> "Photos":
        if self.since and self.until and self.since > self.until:
            raise ValueError("'from' is after 'until'")
        if self.hours and self.hours[0] == self.hours[1]:
            raise ValueError("'hours' starts and ends at the same time")
        return self


class Active(Schema):
    round: int = Field(20, ge=1, le=1000)
    """How many photos go to people at a time, test photos included."""
    candidates: int = Field(5000, ge=1, le=100_000)
    """How many photos are drawn, under the caps, for the model to choose among. They are all downloaded."""


class Selection(Schema):
    per_class: PositiveInt | None = None
    """The quota of each class; in the test set, of each city. Default: all that the caps allow."""
    total: PositiveInt | None = None
    """The quota of the whole selection."""
    classes: list[str] | None = Field(None, min_length=1)
    """Only these, each as `type` or `type/quality`. Default: all."""
    other_classes: bool = False
    """Also keep pairs of OSM tags that are not among the classes."""
    max_per_sequence: PositiveInt | None = None
    """The cap on photos from one sequence."""
    max_per_tile: PositiveInt | None = None
    """The cap on photos from one tile."""
    max_per_cell: PositiveInt | None = None
    """The cap on photos from one square cell."""
    cell_m: Number = Field(100, ge=1)
    """The side of a cell."""
    caps: Literal["global", "per_class"] = "global"
    """Whether caps count over the whole selection, or within each class."""
    prefer_highways: list[str] = Field(["pedestrian", "cycleway"])
    """The kinds of road that a class takes first."""
    prefer_up_to: NonNegativeInt = 0
    """How many photos of a class are taken from those first."""
    active: Active | None = None
    """Up to `total` photos go to people a round at a time, each chosen by the model. `per_class` does not apply."""


class Filter(Schema):
    learn_from: list[str] = Field([EARLIER], min_length=1)
    """The labels that the model learns from: `V`, `V/chunk`, or `earlier` for this version's earlier chunks."""


class ChunkRecipe(Schema):
    per_class: Amount = 0
    """How many photos of every class, or `all` that are left."""
    classes: dict[str, Amount] = Field({})
    """The same for single classes, each as `type` or `type/quality`."""
    inter_rater: bool = False
    """Every annotator labels every photo, without pre-labels."""
    filter: Filter | None = None
    """Hand out only the photos on which OSM and the model agree, and which look usable."""

    @model_validator(mode="after")
    def _asks_for_photos(self) -> "ChunkRecipe":
        if not (self.per_class or self.classes):
            raise ValueError("a chunk needs 'per_class' or 'classes'")
        return self


class Audit(Schema):
    of: str
    """The pool whose discards are sampled."""
    share: Number = Field(0.1, gt=0, le=1)
    """The share of them that people label."""


class Version(Schema):
    name: str = ""
    """Set from the file's name."""
    extends: str | None = None
    """The version to start from. Mappings are merged; lists and `chunks` are replaced."""
    description: str = ""
    """One line for `surfacevis versions`."""
    kind: Literal["pool", "labelled", "test"] = "pool"
    """A pool draws photos (steps 1–6); a labelled set unites labels (steps 7–9)."""
    seed: NonNegativeInt = 1
    """Every random draw is a hash of this and an id."""
    tiles: Tiles = Field(default_factory=Tiles)
    """Step 1."""
    matching: Matching | None = Field(default_factory=Matching)
    """Step 3. `null` makes a pool without OSM tags."""
    top_up: str | None = None
    """Draw from this pool's matches instead of tiles. Its picks are left out, and count against the caps."""
    draws_from: list[str] = Field([])
    """Draw from these pools, each as `V` or `V/chunk`, instead of tiles."""
    photos: Photos = Field(default_factory=Photos)
    """Step 4: which photos are eligible."""
    selection: Selection = Field(default_factory=Selection)
    """Step 4: quotas and caps."""
    chunks: dict[Word, ChunkRecipe] = Field({})
    """Named parts of the selection, taken in order. `{}`: the whole selection is one chunk, `all`."""
    image_size: Size = "1024"
    """Step 5: the width of downloaded photos."""
    annotate: Literal["all", "finds", "none"] = "all"
    """What people get: every chunk, only the finds of a rare-class search, or nothing."""
    annotators: Annotators | None = None
    """Overrides the workspace's annotators. A number does not override names."""
    learn_from: list[str] = Field([])
    """The labels that a rare-class search takes its examples from, each as `V` or `V/chunk`."""
    labels: list[str] = Field([])
    """A labelled set's sources, each as `V` or `V/chunk`. Later ones override earlier ones."""
    types: list[str] | None = Field(None, min_length=1)
    """A labelled set keeps only the photos labelled with these types."""
    review: list[Literal["type", "quality"]] = Field([])
    """The error reviews that `run` hands out: step 8 for `type`, step 9 for `quality`."""
    review_types: list[str] | None = Field(None, min_length=1)
    """Review only the photos labelled with these types."""
    audit: Audit | None = None
    """Hand out a random share of what a filter discarded."""

    @model_validator(mode="after")
    def _parts_fit(self) -> "Version":
        if (self.kind == "labelled") != bool(self.labels):
            raise ValueError("'kind: labelled' and a list of 'labels' go together")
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
        """All that step 4 reads of the chunks. Their order counts."""
        return [(name, chunk.per_class, list(chunk.classes.items())) for name, chunk in self.chunks.items()]

    @property
    def has_matching(self) -> bool:
        return self.matching is not None

    @property
    def pools(self) -> list[str]:
        """The pools that it draws from instead of tiles."""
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
