"""Where photos come from, and how politely."""

from typing import Literal

from pydantic import Field, PositiveInt

from surfacevis.config.schema import Number, Schema, Url

Size = Literal["256", "1024", "2048", "original"]


class Imagery(Schema):
    source: Literal["mapillary", "panoramax", "folder"] = "mapillary"
    """The service that has the photos, or `folder` for your own geotagged ones."""
    path: str | None = None
    """The folder of photos, for `source: folder`."""
    tiles_url: Url = "https://tiles.mapillary.com"
    """Mapillary's tile server, or a proxy of it."""
    graph_url: Url = "https://graph.mapillary.com"
    """Mapillary's look-up server, or a proxy of it."""
    tiles_per_minute: Number = Field(40, gt=0)
    """The pace of tile requests."""
    tiles_per_day: PositiveInt = 4000
    """Tile requests in any 24 hours, retries included. When they are spent, a run exits with 75."""

    @property
    def identity(self) -> dict[str, object]:
        """The settings that decide which photos there are. Pace, budget and proxies make no step stale."""
        return {"source": self.source, "path": self.path}
