"""The dataset card of a release."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
import yaml

from surfacevis.config.classes import Classes
from surfacevis.publish.release_files import CHECKSUMS, is_divided, table_name
from surfacevis.text import count

CITATION = (
    "Kapp, Hoffmann, Weigmann and Mihaljević (2025). StreetSurfaceVis. *Scientific Data* 12, 92. "
    "doi:10.1038/s41597-024-04295-9"
)
DATASET_CITATION = "Their dataset: StreetSurfaceVis V1.0, doi:10.5281/zenodo.11449977, CC BY-SA 4.0"
_IDS_SHOWN = 10
_HUB_LICENCES = {"cc-by-sa-4.0", "cc-by-4.0", "cc0-1.0", "etalab-2.0", "unknown"}  # ids that Hugging Face accepts


def dataset_card(photos: pd.DataFrame, about: dict[str, Any], classes: Classes) -> str:
    """`about` is what `release.json` holds."""
    test = int((photos["split"] == "test").sum())
    parts = [
        f"---\n{yaml.safe_dump(_front_matter(photos, about), sort_keys=False, allow_unicode=True)}---",
        f"# {about['title']}",
        *([f"By {', '.join(about['authors'])}."] if about["authors"] else []),
        f"{len(photos):,} street photos: {len(photos) - test:,} for training and {test:,} for testing. "
        "A label describes the middle half of the width in the lower half of the photo.",
    ]
    if about["scripted"]:
        parts.append(f"**{about['scripted']:,} of these labels are scripted, and no person gave them.**")
    if about["open_tasks"]:
        parts.append(f"Annotation was not finished: {count(about['open_tasks'], 'task')} still open.")
    sections = {
        "Changes": _changes(about["changes"]),
        "Files": _files(about),
        "Privacy": _privacy(about),
        "Classes": _class_counts(photos, classes),
        "Agreement": _agreement(about["sources"]),
        "Split": _split(photos, about),
        "Left out": _table(["Reason", "Photos"], about["left_out"].items()) if about["left_out"] else "Nothing.",
        "Dates": _dates(photos, about),
        "Settings": _settings(about["sources"]),
        "Licence and credit": _licences(photos),
        "Citation": _citation(about["citation"], classes),
    }
    return "\n\n".join([*parts, *(f"## {title}\n\n{text}" for title, text in sections.items() if text)]) + "\n"


def _front_matter(photos: pd.DataFrame, about: dict[str, Any]) -> dict[str, Any]:
    licences = set(photos["licence"].fillna("unknown").str.lower())
    files = "**" if is_divided(len(photos)) else "*"
    folders = {f"s_{size}": f"s_{size}/{files}" for size in about["sizes"]} or {"table": table_name(about["version"])}
    configs = [{"config_name": name, "data_files": files} for name, files in folders.items()]
    return {
        "pretty_name": about["title"],
        "license": licences.pop() if len(licences) == 1 and licences <= _HUB_LICENCES else "other",
        "task_categories": ["image-classification"],
        "configs": [configs[0] | {"default": True}, *configs[1:]],
    }


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def cell(value: Any) -> str:
        text = f"{value:,}" if isinstance(value, int) else " ".join(str(value).split())
        return text.replace("|", "\\|").replace("<", "&lt;").replace("[", "\\[")

    return "\n".join(f"| {' | '.join(map(cell, row))} |" for row in (header, ["---"] * len(header), *rows))


def _changes(changes: list[dict[str, Any]]) -> str:
    rows = [(change["date"], change["since"], describe_change(change)) for change in reversed(changes)]
    return _table(["Released", "Replaces the release of", "What changed"], rows) if rows else ""


def describe_change(change: dict[str, Any]) -> str:
    counts = [f"{number:,} {what}" for what, number in change["photos"].items()]
    parts = [f"photos: {', '.join(counts)}"] if counts else []
    if "sizes" in change:
        before, after = (", ".join(sizes) or "none" for sizes in change["sizes"])
        parts.append(f"sizes: {after}, and earlier {before}")
    return "; ".join(parts) or "the card, the credits or other details"


def _privacy(about: dict[str, Any]) -> str:
    blurring = {
        "surfacevis": "People and vehicles were found by a model and blurred, to hide faces and number plates.",
        "creator": "Their publisher states that faces and number plates are blurred.",
        "service": "The service that they come from blurs faces and number plates.",
    }
    return f"The pictures carry no metadata. {blurring[about['blurred_by']]}" if about["sizes"] else ""


def _citation(own: str | None, classes: Classes) -> str:
    borrowed = "The method and the classes are those" if classes.names == Classes().names else "The method is that"
    method = f"{borrowed} of:\n\n- {CITATION}\n- {DATASET_CITATION}"
    if not own:
        return method
    own = own.strip()
    text = f"```bibtex\n{own}\n```" if own.startswith("@") else own
    return f"Cite this dataset as:\n\n{text}\n\n{method}"


def _files(about: dict[str, Any]) -> str:
    rows = [(f"`{table_name(about['version'])}`", "a row a photo; `train` is False for the test set")]
    rows += [(f"`s_{size}/`", f"the photos at width {size}, with `metadata.jsonl`") for size in about["sizes"]]
    rows += [("`attribution.csv`", "each photo's creator, licence and page")]
    rows += [(f"`{CHECKSUMS}`", f"check with `sha256sum -c {CHECKSUMS}`")]
    loading = (
        "Hugging Face `datasets` loads the test photos too, in one split. Divide them by the column `train`:"
        '\n\n```python\nphotos = datasets.load_dataset("PATH", split="train")\n'
        'training = photos.filter(lambda train: train, input_columns="train")\n```'
    )
    return f"{_table(['File', 'Holds'], rows)}\n\n{loading}"


def _class_counts(photos: pd.DataFrame, classes: Classes) -> str:
    counts = photos.assign(test=photos["split"] == "test").value_counts(["surface_type", "surface_quality", "test"])
    rows = [(*pair, *(int(counts.get((*pair, test), 0)) for test in (False, True))) for pair in classes.pairs]
    tables = [_table(["Type", "Quality", "Train", "Test"], rows)]
    if classes.descriptions:
        tables.append(_table(["Class", "Description for annotators"], classes.descriptions.items()))
    return "\n\n".join(tables)


def _agreement(sources: list[dict[str, Any]]) -> str:
    rows = [
        (source["version"], figures["shared_photos"], *(_alpha(figures[f"alpha_{of}"]) for of in ("type", "quality")))
        for source in sources
        if (figures := source["agreement"]).get("shared_photos")
    ]
    if not rows:
        return "Not measured: no photo here has recorded answers from more than one annotator."
    header = ["Version", "Photos", "Type (nominal)", "Quality (ordinal)"]
    return f"Krippendorff's alpha, over the photos that several annotators labelled.\n\n{_table(header, rows)}"


def _alpha(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.2f}"


def _split(photos: pd.DataFrame, about: dict[str, Any]) -> str:
    if about["overlaps"]:
        rows = [
            (how, len(ids), ", ".join(ids[:_IDS_SHOWN]) + (", …" if ids[_IDS_SHOWN:] else ""))
            for how, ids in about["overlaps"].items()
        ]
        table = _table(["Training photos that are", "Photos", "Ids"], rows)
        text = f"The imported split is kept as it is. It has these overlaps; `release.json` lists every id.\n\n{table}"
    else:
        text = (
            "Checked: no training photo shares an id, a sequence or a tile with a test photo, or lies in a test city."
        )
    for column, what in (("sequence_id", "sequence"), ("tile", "tile")):
        if unknown := int(photos[column].isna().sum()):
            text += f"\n\nThe {what} of {unknown:,} photos is not known, so they could not be checked for it."
    return text


def _dates(photos: pd.DataFrame, about: dict[str, Any]) -> str:
    taken = pd.to_datetime(photos["captured_at"].dropna(), unit="ms", errors="coerce").dropna().astype("str")
    spans = {"Photos taken, by the cameras' clocks": taken, "Labels given or imported": photos["at"].dropna()}
    rows = [(what, f"{days.min()[:10]} to {days.max()[:10]}") for what, days in spans.items() if len(days)]
    for source in about["sources"]:
        rows += [(f"{source['version']}: {what}", day[:10]) for what, day in source["dates"].items()]
    return _table(["What", "When"], [*rows, (f"Released with surfacevis {about['surfacevis']}", about["date"])])


def _settings(sources: list[dict[str, Any]]) -> str:
    recipes = {source["version"]: source["recipe"] for source in sources}
    text = yaml.safe_dump(recipes, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110)
    return f"The recipe of each version behind this one, less the default values.\n\n```yaml\n{text}```"


def _licences(photos: pd.DataFrame) -> str:
    counts = photos["licence"].fillna("not stated").value_counts()
    table = _table(["Licence", "Photos"], counts.to_dict().items())
    text = f"Each photo keeps its creator's licence. Name them as `attribution.csv` does.\n\n{table}"
    if unnamed := int(photos["creator"].isna().sum()):
        text += f"\n\nThe creator's name is not known for {unnamed:,} photos."
    if photos["osm_surface"].notna().any():
        text += "\n\nPhotos were chosen with tags from OpenStreetMap (© OpenStreetMap contributors, ODbL)."
    return text
