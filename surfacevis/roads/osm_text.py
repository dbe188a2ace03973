"""OSM data as text: the XML of editors, Overpass and osmium, and Overpass's JSON.

osmium reads XML too, but it overlooks an editor's `action="delete"` and Overpass's error at the end of an answer.
So it gets only plain XML, which has none of these, and all else is parsed here, at a quarter of the speed.
"""

import bz2
import gzip
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from operator import lt
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import osmium

from surfacevis.errors import UserError
from surfacevis.files import MEGABYTE

MAX_JSON_MB = 500
_KINDS = ("node", "way", "relation")
_SPECIAL = re.compile(r"[\x00-\x20,=@%\x7f]")
_NEW_IDS, _UNNAMED_IDS = 2**40, 2**41  # far above OSM's own
# What osmium would overlook or misread. A false alarm costs only time.
_NOT_PLAIN = [rb"\0", rb"<action", rb"<remark", rb"action\s*=\s*.delete", rb"visible\s*=\s*.false", rb"<nd[^>]*lon"]
_WAY_ID = re.compile(rb"<way\s+(?:id=[\"'](\d+))?")


class IrregularError(Exception):
    """One pass of osmium over this extract does not give the right roads."""


class Point(NamedTuple):
    id: int
    lon: float | None = None
    lat: float | None = None

    @property
    def opl(self) -> str:
        return f"n{self.id}x{_opl_number(self.lon)}y{_opl_number(self.lat)}"


class OsmObject(NamedTuple):
    kind: str
    id: int
    version: int
    is_deleted: bool
    tags: dict[str, str]
    points: list[Point]
    """A node's own position, or a way's nodes."""
    members: list[tuple[str, int, str]]
    """A relation's: kind, id and role."""

    @property
    def opl(self) -> str:
        """A line of osmium's format OPL."""
        tags = ",".join(f"{_escaped(key)}={_escaped(value)}" for key, value in self.tags.items()) if self.tags else ""
        head = f"{self.kind[0]}{self.id} v{self.version} d{'D' if self.is_deleted else 'V'} T{tags}"
        if self.kind == "node":
            return f"{head} x{_opl_number(self.points[0].lon)} y{_opl_number(self.points[0].lat)}\n"
        if self.kind == "way":
            return f"{head} N{','.join(point.opl for point in self.points)}\n"
        return f"{head} M{','.join(f'{kind[0]}{ref}@{_escaped(role)}' for kind, ref, role in self.members)}\n"


def damaged(path: Path, cause: object = None) -> UserError:
    return UserError(
        f"The extract {path} is cut off or damaged{f' ({cause})' if cause else ''}. Download the extract again."
    )


def not_a_snapshot(path: Path) -> UserError:
    return UserError(
        f"{path} lists changes to the map, not the map itself. Apply it to an extract (osmium apply-changes), "
        "and give the result."
    )


@contextmanager
def decompressed(path: Path) -> Iterator[BufferedIOBase]:
    """Any number of gzip or bzip2 streams, or the file as it is."""
    with path.open("rb") as file:
        magic = file.peek(3)
        try:
            if magic.startswith(b"\x1f\x8b"):
                yield gzip.GzipFile(fileobj=file)
            else:
                yield bz2.BZ2File(file) if magic.startswith(b"BZh") else file
        except (EOFError, zlib.error, OSError) as error:
            if getattr(error, "errno", None):  # the disk's fault, not the content's
                raise
            raise damaged(path, error) from None


def plain_xml(file: BufferedIOBase) -> Iterator[bytes]:
    """The file in blocks. It raises `IrregularError` unless it is like a published extract, with ways sorted by id."""
    rest, last_way, has_nodes = b"", 0, False
    while read := file.read(MEGABYTE):
        whole_tags, bracket, cut_tag = (rest + read).rpartition(b"<")
        rest = bracket + cut_tag
        has_nodes = has_nodes or b"<node" in whole_tags
        ways = [last_way, *(int(number or 0) for number in _WAY_ID.findall(whole_tags))]
        is_sorted = all(map(lt, ways, ways[1:])) and (has_nodes or not ways[1:])
        if not is_sorted or len(rest) > MEGABYTE or any(re.search(sign, whole_tags) for sign in _NOT_PLAIN):
            raise IrregularError
        last_way = ways[-1]
        yield read


def read_objects(path: Path, file_format: str) -> Iterator[OsmObject]:
    """All objects in the file's order, with deleted and superseded ones. `file_format` is `osm` or `json`."""
    with decompressed(path) as file:
        try:
            yield from _from_json(file, path) if file_format == "json" else _from_xml(file, path)
        except KeyError as error:
            raise damaged(path, f"an entry lacks {error}") from None
        except (ElementTree.ParseError, ValueError, TypeError, AttributeError, LookupError, RecursionError) as error:
            raise damaged(path, error) from None


def sorted_copy(path: Path, file_format: str, scratch: Path) -> Path:
    """The same map as an ordinary PBF file, for GDAL: sorted, each object once, and no id below zero."""
    unnamed: dict[Point, int] = {}

    def renumbered(point: Point) -> Point:
        return point._replace(id=_positive(point.id) or unnamed.setdefault(point, _UNNAMED_IDS + len(unnamed)))

    with (scratch / "objects.opl").open("w", encoding="utf-8") as lines:
        for found in read_objects(path, file_format):
            if found.is_deleted:
                found = found._replace(tags={}, members=[])
            points = list(map(renumbered, found.points))
            members = [(kind, _positive(ref), role) for kind, ref, role in found.members]
            if found.kind == "way":  # its positions become nodes; PBF does not keep those left on the way
                placed = (point for point in points if point.lon is not None)
                lines.writelines(OsmObject("node", point.id, 0, False, {}, [point], []).opl for point in placed)
                points = [Point(point.id, 0, 0) for point in points]
            lines.write(found._replace(id=_positive(found.id), points=points, members=members).opl)
    objects = osmium.MergeInputReader()
    objects.add_file(str(scratch / "objects.opl"))
    with osmium.SimpleWriter(copy := scratch / "sorted.osm.pbf") as writer:
        objects.apply(writer, simplify=True)
    return copy


def _from_xml(file: BufferedIOBase, path: Path) -> Iterator[OsmObject]:
    events = ElementTree.iterparse(file, ("start", "end"))
    _, root = next(events)
    for event, element in events:
        if event == "start":
            if element.tag == "action":  # an Overpass diff
                raise not_a_snapshot(path)
        elif element.tag == "remark":
            _refuse_error(element.text or "", path)
        elif element.tag in _KINDS:
            yield _from_element(element)
            root.clear()


def _from_element(element: ElementTree.Element) -> OsmObject:
    about, tags, points, members = element.attrib, {}, [], []
    for child in element:
        if child.tag == "nd":
            points.append(_point(child.get("ref", 0), child.attrib))
        elif child.tag == "tag":
            tags[child.attrib["k"]] = child.get("v", "")
        elif child.tag == "member":
            members.append(_member(child.attrib))
    if element.tag == "node":
        points = [_point(0, about)]
    is_deleted = about.get("action") == "delete" or about.get("visible") == "false"
    return OsmObject(element.tag, int(about["id"]), int(about.get("version", 0)), is_deleted, tags, points, members)


def _from_json(file: BufferedIOBase, path: Path) -> Iterator[OsmObject]:
    content = file.read(MAX_JSON_MB * MEGABYTE + 1)
    if len(content) > MAX_JSON_MB * MEGABYTE:
        raise UserError(f"{path} is larger than the limit of {MAX_JSON_MB} MB for JSON. Ask Overpass for [out:xml].")
    answer = json.loads(content)
    _refuse_error(answer.get("remark", ""), path)
    for element in answer["elements"]:
        if element["type"] not in _KINDS:
            continue
        positions = element.get("geometry") or [None] * len(element.get("nodes", []))
        ids = element.get("nodes") or [0] * len(positions)
        points = [_point(ref, position or {}) for ref, position in zip(ids, positions, strict=True)]
        yield OsmObject(
            element["type"],
            int(element["id"]),
            int(element.get("version", 0)),
            element.get("visible") is False,
            {key: _text(value) for key, value in element.get("tags", {}).items() if value is not None},
            [_point(0, element)] if element["type"] == "node" else points,
            list(map(_member, element.get("members", []))),
        )


def _point(ref: Any, about: dict[str, Any]) -> Point:
    """The id is 0 where none is given, as by Overpass's `out tags geom`."""
    if "lon" not in about:
        return Point(int(ref))
    lon, lat = float(about["lon"]), float(about["lat"])
    if not (abs(lon) <= 180 and abs(lat) <= 90):
        raise ValueError(f"lon {lon}, lat {lat} is no place on Earth")
    return Point(int(ref), lon, lat)


def _text(value: object) -> str:
    """JSON can hold numbers, and halves of characters."""
    return str(value).encode(errors="replace").decode()


def _member(about: dict[str, Any]) -> tuple[str, int, str]:
    return about["type"], int(about["ref"]), about.get("role", "")


def _refuse_error(remark: str, path: Path) -> None:
    if "error" in remark:
        raise UserError(
            f"The extract {path} is cut off. Overpass ended it with: {' '.join(remark.split())[:300]!r} "
            "Ask again with a longer [timeout:] or a smaller area, or download an extract."
        )


def _positive(object_id: int) -> int:
    return _NEW_IDS - object_id if object_id < 0 else object_id


def _escaped(text: str) -> str:
    return _SPECIAL.sub(lambda found: f"%{ord(found[0]):x}%", text)


def _opl_number(degrees: float | None) -> str:
    return "" if degrees is None else f"{degrees:.7f}"
