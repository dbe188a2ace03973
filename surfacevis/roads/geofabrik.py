"""Downloading an OSM extract: from Geofabrik by its region's name, or from any URL."""

import difflib
import glob
import hashlib
import json
import os
import re
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import filelock
import requests

from surfacevis.errors import TryLaterError, UserError, protect
from surfacevis.files import PARTIAL_PREFIX
from surfacevis.outputs import replacing
from surfacevis.progress import bar, log
from surfacevis.retry import TransientError, retry, retry_after_s
from surfacevis.roads import extract

T = TypeVar("T")

BASE_URL = "https://download.geofabrik.de"
BASE_URL_VARIABLE = "SURFACEVIS_GEOFABRIK_URL"
_CONTINENTS = ["europe", "north-america", "south-america", "central-america", "asia", "africa", "australia-oceania"]
_INDEX = "index-v1-nogeom.json"
_MAX_INDEX_BYTES = 20_000_000  # the real index is under 1 MB
_REGION = re.compile(r"[a-z0-9-]+(/[a-z0-9-]+){0,5}")
_USUAL_PARENTS = ["europe/germany/", "", *(f"{continent}/" for continent in _CONTINENTS), "north-america/us/"]
_SPELLING = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ß": "ss", " ": "-", "_": "-", "'": "-", "\\": "/"})
_FILE_NAME = re.compile(r"\w[\w.-]{0,150}\.(pbf|osm|osm\.gz|osm\.bz2)")
_TRIES, _FIRST_WAIT_S = 3, 0.3
_TIMEOUT_S = 30
_BLOCK = 1 << 16


def fetch_extract(region_or_url: str, folder: Path, *, base_url: str | None = None) -> Path:
    """Download into the folder, unless the same file is there already. A broken download is resumed."""
    typed = region_or_url.strip()
    is_url = bool(re.match("https?://", typed, re.IGNORECASE))
    base_url = (base_url or os.environ.get(BASE_URL_VARIABLE) or BASE_URL).rstrip("/")
    url = typed if is_url else base_url
    try:
        protect(urlsplit(url).password or "")
        with requests.Session() as session:
            session.headers.update({"User-Agent": "surfacevis", "Accept-Encoding": "identity"})
            if not is_url:
                url = _region_url(base_url, _find_region(session, typed, base_url))
            if found := _with_retries(_probe, session, url):
                folder.mkdir(parents=True, exist_ok=True)
                return _fetch(session, url, found, folder)
            if not is_url:
                raise _no_region(typed, _with_retries(_read_index, session, base_url))
    except (ValueError, requests.TooManyRedirects):
        raise UserError(f"{_shown(url)} is not a URL that leads to a file. Check it in a browser.") from None
    except TransientError as error:
        problem = f"{_shown(url)} could not be downloaded ({error})"
        raise TryLaterError(f"{problem}. Run the same command again to resume the download.") from None
    raise UserError(
        f"{_shown(typed)} leads to a web page or to nothing, not to an extract. Give the URL of a .osm.pbf file."
    )


def _find_region(session: requests.Session, typed: str, base_url: str) -> str:
    """The whole path, such as `europe/france/bretagne`, of a region's name or of the end of its path."""
    name = _region_name(typed)
    if not _REGION.fullmatch(name):
        raise UserError(f"'{typed}' is neither a URL nor a Geofabrik region, such as bremen or europe/germany.")
    if name.partition("/")[0] in _CONTINENTS:
        return name
    if titles := _with_retries(_read_index, session, base_url):
        paths = [path for path, title in titles.items() if f"/{path}".endswith(f"/{name}") or title == name]
    else:  # a mirror may lack the index
        guesses = (f"{parent}{name}" for parent in _USUAL_PARENTS)
        paths = [path for path in guesses if _with_retries(_probe, session, _region_url(base_url, path))]
    if len(paths) > 1:
        raise UserError(f"Geofabrik has several regions '{typed}'. Give one of: {', '.join(sorted(paths))}.")
    if not paths:
        raise _no_region(typed, titles)
    return paths[0]


def _read_index(session: requests.Session, base_url: str) -> dict[str, str]:
    """The title of each region, by its path. Empty if the server has no index."""
    with _get(session, f"{base_url}/{_INDEX}") as response:
        content = bytearray()
        for block in response.iter_content(_BLOCK):
            content += block
            if len(content) > _MAX_INDEX_BYTES:
                return {}
    try:
        regions = [feature["properties"] for feature in json.loads(content)["features"]]
        paths = [urlsplit(region["urls"]["pbf"].removeprefix(base_url)).path for region in regions]
        paths = [path.strip("/").removesuffix("-latest.osm.pbf") for path in paths]
        titles = {path: _slug(region.get("name", "")) for path, region in zip(paths, regions, strict=True)}
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}
    return {path: title for path, title in titles.items() if _REGION.fullmatch(path)}


def _region_name(typed: str) -> str:
    return re.sub(r"(-latest)?(\.osm)?(\.pbf|\.html)?$", "", _slug(typed).strip("/"), count=1)


def _slug(name: str) -> str:
    """As in Geofabrik's paths: `Île-de-France` is `ile-de-france`, and `Thüringen` is `thueringen`."""
    letters = unicodedata.normalize("NFKD", unicodedata.normalize("NFC", name).lower().translate(_SPELLING))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def _region_url(base_url: str, path: str) -> str:
    return f"{base_url}/{path}-latest.osm.pbf"


def _no_region(typed: str, paths: Iterable[str]) -> UserError:
    """Offers the regions whose name is most like the last part of what was typed."""
    names = {path: path.rpartition("/")[2] for path in paths}
    closest = difflib.get_close_matches(_region_name(typed).rpartition("/")[2], names.values(), n=1)
    if similar := sorted(path for path, name in names.items() if name in closest):
        return UserError(f"Geofabrik has no region '{typed}'. Did you mean {' or '.join(similar)}?")
    return UserError(f"Geofabrik has no region '{typed}'. Give a name or path such as europe/germany/bremen, or a URL.")


def _shown(url: str) -> str:
    """Without the login and the query, which may be secret."""
    return re.sub(r"(?<=//)[^/]*@|\?.*", "", url)


def _with_retries(request: Callable[..., T], *arguments: object) -> T:
    def attempt() -> T:
        try:
            return request(*arguments)
        except (ValueError, requests.TooManyRedirects):  # a bad URL stays bad
            raise
        except requests.RequestException as error:
            raise TransientError(type(error).__name__) from None

    return retry(attempt, tries=_TRIES, first_wait_s=_FIRST_WAIT_S)


def _get(session: requests.Session, url: str, **headers: str) -> requests.Response:
    response = session.get(url, headers=headers, stream=True, timeout=_TIMEOUT_S)
    if response.status_code == 429 or response.status_code >= 500:
        response.close()
        raise TransientError(f"it answered {response.status_code}", retry_after_s(response.headers))
    return response


def _probe(session: requests.Session, url: str) -> requests.Response | None:
    """The answer after redirects, without its body. None if there is no file."""
    with _get(session, url) as response:
        if response.status_code in (401, 403):
            raise UserError(f"{_shown(url)} refuses access ({response.status_code}). Download the extract by hand.")
        return response if response.ok and "html" not in response.headers.get("Content-Type", "") else None


def _published_md5(session: requests.Session, *urls: str) -> str | None:
    for url in dict.fromkeys(urls):
        parts = urlsplit(url)
        with _get(session, parts._replace(path=f"{parts.path}.md5").geturl()) as response:
            if response.ok and (digits := re.match(rb"\s*([0-9a-fA-F]{32})\b", next(response.iter_content(1024), b""))):
                return digits[1].decode().lower()
    return None


def _fetch(session: requests.Session, url: str, found: requests.Response, folder: Path) -> Path:
    # `-latest` may move on to the next day's file at any moment, so all further requests use the dated URL.
    md5 = _with_retries(_published_md5, session, found.url, url)
    names = [urlsplit(address).path.rpartition("/")[2] for address in (found.url, url)]
    target = folder / next(filter(_FILE_NAME.fullmatch, names), "extract.osm.pbf")
    if md5 and target.exists() and _md5(target) == md5:
        return target
    if not md5:
        log.warning(f"{_shown(url)} has no .md5 beside it, so only the file's structure is checked.")

    # A partial file is named after the content it will have, so that two days' files are never joined.
    edition = md5 or found.headers.get("ETag") or found.headers.get("Last-Modified") or os.urandom(8).hex()
    prefix = PARTIAL_PREFIX + re.sub(r"-(latest|\d{6})\.", ".", target.name)
    partial = folder / f"{prefix}.{hashlib.sha256(edition.encode()).hexdigest()[:12]}"
    lock = folder / f"{prefix}-lock"
    with filelock.FileLock(lock):
        for outdated in set(folder.glob(f"{glob.escape(prefix)}.*")) - {partial}:
            outdated.unlink()
        _download(session, found.url, partial, int(found.headers.get("Content-Length", 0)))
        try:
            _verify(partial, md5, url)
            with replacing(target) as staged:  # a file of that name that is not ours is kept
                partial.replace(staged)
            return target
        finally:
            partial.unlink(missing_ok=True)
            lock.unlink(missing_ok=True)


def _download(session: requests.Session, url: str, partial: Path, size: int) -> None:
    """A try that got further than any before does not count as failed."""
    partial.touch()
    furthest = 0

    def is_complete() -> bool:
        nonlocal furthest
        try:
            _continue(session, url, partial, size)
        except requests.RequestException:
            if partial.stat().st_size <= furthest:
                raise
            furthest = partial.stat().st_size
            return False
        return True

    while not _with_retries(is_complete):
        pass


def _continue(session: requests.Session, url: str, partial: Path, size: int) -> None:
    have = partial.stat().st_size
    with _get(session, url, **({"Range": f"bytes={have}-"} if have else {})) as response:
        if response.status_code == 416:  # there is nothing more
            return
        response.raise_for_status()
        with (
            partial.open("ab" if response.status_code == 206 else "wb") as file,
            bar("Downloading", size or None) as advance,
        ):
            advance(file.tell())
            for block in response.iter_content(_BLOCK):
                advance(file.write(block))


def _verify(path: Path, md5: str | None, url: str) -> None:
    try:
        extract.file_format(path)
        if not md5:
            extract.check(path)
    except UserError:
        raise UserError(f"{_shown(url)} gave a web page or a damaged file, not an extract. Check the link.") from None
    if md5 and _md5(path) != md5:
        raise TryLaterError(f"The download of {_shown(url)} does not match its md5 and was discarded. Try again.")


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
