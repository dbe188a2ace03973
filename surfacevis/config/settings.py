"""surfacevis.yaml: where, and with what, this site works."""

from pydantic import Field, PositiveInt, field_validator

from surfacevis.config.classes import Classes
from surfacevis.config.classifier import Classifier
from surfacevis.config.imagery import Imagery
from surfacevis.config.people import Annotators, Checks
from surfacevis.config.schema import Area, Number, Schema, Url

SETTINGS_FILE = "surfacevis.yaml"


class TestCity(Schema):
    __test__ = False  # not a pytest class

    name: str = Field(min_length=1)
    """What the test set's `city` column says."""
    area: Area
    """A box or a polygon file. No tile that touches it, and no sequence seen in such a tile, reaches training."""
    draw_area: Area | None = None
    """The part of `area` that test photos are drawn from. Default: all of it."""


_GERMAN_CITIES = [
    ("Cologne", (6.77, 50.83, 7.17, 51.09), (6.925906, 50.911576, 6.998256, 50.956255)),
    ("Dresden", (13.57, 50.97, 13.97, 51.18), (13.709555, 51.02781, 13.781723, 51.06738)),
    ("Munich", (11.36, 48.06, 11.73, 48.25), (11.52477, 48.0962, 11.62034, 48.16591)),
    ("Heilbronn", (9.04, 49.09, 9.31, 49.21), (9.044609, 49.092888, 9.301967, 49.209728)),
    ("Lüneburg", (10.33, 53.19, 10.52, 53.29), (10.330825, 53.191676, 10.514356, 53.286644)),
]


class LabelStudio(Schema):
    url: Url
    """The server's address. With it, `run` pushes and pulls by itself. Its token goes in label_studio_token.txt."""


class Refresh(Schema):
    roads_days: Number | None = Field(None, ge=0)
    """Read a changed extract, or the database, again once a version's roads are this old. Default: never."""
    imagery_days: Number | None = Field(None, ge=0)
    """Fetch a version's tiles again once they are this old. Default: never."""


class Release(Schema):
    title: str | None = Field(None, min_length=1)
    """The heading of the dataset card. Default: "Road surface type and quality", and the version."""
    authors: list[str] = Field([])
    """Whom the card names as the dataset's authors."""
    citation: str | None = None
    """How to cite the dataset, as a sentence or as BibTeX. The card also cites the method."""


class Settings(Schema):
    version: str | None = None
    """The version that commands use when `--version` is left out."""
    osm: str | None = None
    """The OpenStreetMap extract, `.osm.pbf` or `.osm`. Leave it out when an osmosis database holds the roads."""
    area: Area | None = None
    """`[west, south, east, north]` or a polygon file (GeoJSON, GeoPackage, KML, Shapefile or `.poly`; all its
    layers count). Default: wherever the roads are."""
    imagery: Imagery = Field(default_factory=Imagery)
    """Where photos come from."""
    test_cities: list[TestCity] = Field(
        default_factory=lambda: [TestCity(name=name, area=area, draw_area=draw) for name, area, draw in _GERMAN_CITIES]
    )
    """The places of the test set; `[]` for none. Default: Cologne, Dresden, Munich, Heilbronn and Lüneburg."""
    annotators: Annotators = 3
    """Who shares a batch: names such as `[ana, ben]`, or a number. Take a name out, and its open tasks move."""
    checks: Checks = Field(default_factory=Checks)
    """How annotators' work is checked. It applies to photos that are handed out from now on."""
    batch_size: PositiveInt = 1000
    """The most photos that one annotator gets in one batch."""
    classes: Classes = Field(default_factory=Classes)
    """The classes and the OSM tag cleaning. Default: the 18 classes of StreetSurfaceVis."""
    label_studio: LabelStudio | None = None
    """A Label Studio server. Without one, tasks and exports travel as files."""
    classifier: Classifier = Field(default_factory=Classifier)
    """The street-photo model."""
    refresh: Refresh = Field(default_factory=Refresh)
    """When a version gives up its snapshots of roads and imagery."""
    release: Release = Field(default_factory=Release)
    """What the dataset card of a release says about you."""
    dask_scheduler: str | None = None
    """A Dask scheduler's address. Matching and prediction then run on its workers, which must see the workspace."""

    @field_validator("test_cities")
    @classmethod
    def _names_differ(cls, cities: list[TestCity]) -> list[TestCity]:
        if len({city.name for city in cities}) < len(cities):
            raise ValueError("two test cities have the same name")
        return cities
