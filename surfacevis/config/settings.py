"""The settings of a workspace: the keys of surfacevis.yaml."""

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
    """The name in the test set's `city` column."""
    area: Area
    """A box `[west, south, east, north]` or a polygon file. Training uses no tile that touches this area, and no
    sequence that enters such a tile."""
    draw_area: Area | None = None
    """The part of `area` to select test photos from. Default: all of it."""


_GERMAN_CITIES = [
    ("Cologne", (6.77, 50.83, 7.17, 51.09), (6.925906, 50.911576, 6.998256, 50.956255)),
    ("Dresden", (13.57, 50.97, 13.97, 51.18), (13.709555, 51.02781, 13.781723, 51.06738)),
    ("Munich", (11.36, 48.06, 11.73, 48.25), (11.52477, 48.0962, 11.62034, 48.16591)),
    ("Heilbronn", (9.04, 49.09, 9.31, 49.21), (9.044609, 49.092888, 9.301967, 49.209728)),
    ("Lüneburg", (10.33, 53.19, 10.52, 53.29), (10.330825, 53.191676, 10.514356, 53.286644)),
]


class LabelStudio(Schema):
    url: Url
    """The server's address. If it is set, `run` sends tasks and fetches answers. Put the token in
    label_studio_token.txt."""


class Refresh(Schema):
    roads_days: Number | None = Field(None, ge=0)
    """Read the extract or database again when a version's roads are this many days old. Default: never."""
    imagery_days: Number | None = Field(None, ge=0)
    """Fetch a version's tiles again when they are this many days old. Default: never."""


class Release(Schema):
    title: str | None = Field(None, min_length=1)
    """The heading of the dataset card. Default: "Road surface type and quality", and the version."""
    authors: list[str] = Field([])
    """The dataset's authors."""
    citation: str | None = None
    """How to cite the dataset, as a sentence or as BibTeX. The card also cites the method."""


class Settings(Schema):
    version: str | None = None
    """The version that commands use when `--version` is left out."""
    osm: str | None = None
    """The OpenStreetMap extract, `.osm.pbf` or `.osm`. Leave it out when an osmosis database holds the roads."""
    area: Area | None = None
    """The area to work in: `[west, south, east, north]` or a polygon file (GeoJSON, GeoPackage, KML, Shapefile or
    `.poly`; all layers are used). Default: everywhere that has roads."""
    imagery: Imagery = Field(default_factory=Imagery)
    """Where photos come from."""
    test_cities: list[TestCity] = Field(
        default_factory=lambda: [TestCity(name=name, area=area, draw_area=draw) for name, area, draw in _GERMAN_CITIES]
    )
    """The places that the test set comes from, or `[]` for none. Default: Cologne, Dresden, Munich, Heilbronn and
    Lüneburg."""
    annotators: Annotators = 3
    """The people who label: names such as `[ana, ben]`, or a number. If you remove a name, that person's open tasks
    go to the others."""
    checks: Checks = Field(default_factory=Checks)
    """How annotators' work is checked. Changes apply only to new batches."""
    batch_size: PositiveInt = 1000
    """The most photos that one annotator gets in one batch."""
    classes: Classes = Field(default_factory=Classes)
    """The surface types and qualities, and the OSM tags that mean them. Default: the 18 classes of StreetSurfaceVis."""
    label_studio: LabelStudio | None = None
    """A Label Studio server. Without one, use the labelling page, or exchange tasks and answers as files."""
    classifier: Classifier = Field(default_factory=Classifier)
    """The model that predicts type and quality from street photos."""
    refresh: Refresh = Field(default_factory=Refresh)
    """When `run` updates a version's roads and imagery."""
    release: Release = Field(default_factory=Release)
    """The title, authors and citation on a release's dataset card."""
    dask_scheduler: str | None = None
    """The address of a Dask scheduler, to run matching and prediction on its workers. They need access to the
    workspace folder."""

    @field_validator("test_cities")
    @classmethod
    def _names_differ(cls, cities: list[TestCity]) -> list[TestCity]:
        if len({city.name for city in cities}) < len(cities):
            raise ValueError("two test cities have the same name")
        return cities
