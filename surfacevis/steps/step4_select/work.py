from collections import Counter
from functools import partial

import pandas as pd

from surfacevis.annotation.label_table import is_in
from surfacevis.config.version import WHOLE, Photos, Selection
from surfacevis.datasets import leaks, picks, places, tables
from surfacevis.datasets.chunks import Chunks, Progress
from surfacevis.datasets.job import Job
from surfacevis.datasets.snapshots import sequences_in
from surfacevis.runner.fingerprints import digest
from surfacevis.runner.stage import Outcome
from surfacevis.sampling.candidates import ANY_CLASS, NO_CLASS, UNTAGGED, CandidateFilter
from surfacevis.sampling.chunks import cut, osm_classes
from surfacevis.sampling.columns import TextSet
from surfacevis.sampling.eligibility import Eligibility
from surfacevis.sampling.selection import Part, Selected, select
from surfacevis.sampling.tiles import wanted_classes
from surfacevis.steps.step1_tiles import SHORT_QUOTAS, Tiles, extra_rounds
from surfacevis.steps.step4_select import CANDIDATES, CHOSEN, ClassSelection, SelectionFacts


def run(job: Job) -> Outcome:
    version, classes = job.version, job.settings.classes
    # With `top_up`, select from the other pool's matches. That pool's photos count towards the caps.
    origin, earlier = job, [picks.conform(pd.DataFrame())]
    while origin.version.top_up and not origin.ledger.table("selection"):
        origin = origin.of(origin.version.top_up)
        earlier.append(tables.read(origin, "selection"))
    frozen, elsewhere = picks.frozen(job), pd.concat(earlier)
    chosen = _chosen(job)
    if len(waiting := chosen[~is_in(chosen["image_id"], frozen["image_id"])]):
        frozen = picks.conform(pd.concat([frozen, picks.conform(waiting)]))
    elsewhere = elsewhere[~is_in(elsewhere["image_id"], frozen["image_id"])]
    held_out = Tiles(origin).facts.held_out

    candidate_filter = _candidate_filter(
        job,
        origin,
        held_out,
        picks.excluded(job, frozen) | {f"already selected by {version.top_up}": TextSet(elsewhere["image_id"])},
    )
    selected = select(_pool(origin), candidate_filter, picks.to_arrow(frozen), picks.to_arrow(elsewhere))
    photos = picks.unite(frozen, selected.picks)
    closed = [chunk.name for chunk in Chunks(job).all if chunk.progress is Progress.CLOSED]
    photos["chunk"] = cut(photos, version.chunks, classes, version.seed, closed)
    photos["split"] = photos["split"].fillna(photos["tile"].isin(held_out).map({True: "test", False: "train"}))
    if version.selection.active:
        return _active_outcome(job, photos, frozen, chosen, selected)

    report = _class_report(job, photos, selected)
    short = [name for name, facts in report.items() if facts.short]
    going_back = _ask_for_more_tiles(job, short)
    chunks = {name: photos["image_id"][photos["chunk"] == name].tolist() for name in version.chunk_names}
    return Outcome(
        kept=len(photos),
        verbs=("selected", "left out"),
        dropped=selected.dropped,
        notes=going_back or _notes(job, len(photos), selected, len(short), len(report)),
        outputs=[tables.write(job, "selection", photos)],
        parts={name: digest(ids) for name, ids in chunks.items()},
        facts=SelectionFacts(classes=report, chunks={name: len(ids) for name, ids in chunks.items()}),
    )


def _chosen(job: Job) -> pd.DataFrame:
    """The photos of all active learning rounds, except those that are no longer available."""
    rows = job.ledger.rows(CHOSEN.kind) if job.version.selection.active else pd.DataFrame({"image_id": []}, dtype="str")
    return rows[~is_in(rows["image_id"], picks.lost(job)["image_id"])].drop_duplicates("image_id")


def _active_outcome(
    job: Job, candidates: pd.DataFrame, frozen: pd.DataFrame, chosen: pd.DataFrame, selected: Selected
) -> Outcome:
    """With active learning, the drawn photos are only candidates. The selection is those chosen for a round."""
    is_taken = is_in(candidates["image_id"], frozen["image_id"])
    candidates = candidates.assign(chunk=candidates["chunk"].where(is_taken))
    suggestions = chosen.reindex(columns=["image_id", "suggested_surface", "suggested_smoothness"]).astype("str")
    photos = candidates[is_taken].merge(suggestions, "left", on="image_id")
    counts = Counter(osm_classes(photos).fillna(NO_CLASS if job.version.matching else ANY_CLASS).tolist())
    classes = {
        name: ClassSelection(eligible=selected.eligible.get(name, 0) + counts[name], selected=counts[name])
        for name in sorted({*selected.eligible, *counts})
    }
    in_rounds, left = photos["image_id"][photos["chunk"] == WHOLE].tolist(), len(candidates) - len(photos)
    return Outcome(
        kept=len(photos),
        verbs=("selected", "left out"),
        dropped={"that are candidates for later rounds": left, **selected.dropped},
        notes=_notes(job, len(candidates), selected, 0, 0),
        outputs=[tables.write(job, "selection", photos), tables.write(job, CANDIDATES, candidates)],
        parts={WHOLE: digest(in_rounds), CANDIDATES: digest(candidates[["image_id", "split"]].to_dict("list"))},
        facts=SelectionFacts(classes=classes, chunks={WHOLE: len(in_rounds)}, candidates=left),
    )


def _notes(job: Job, kept: int, selected: Selected, short: int, quotas: int) -> list[str]:
    which = "" if quotas == 1 else f" in {short} of {quotas} classes"
    notes = [f"Too few photos{which}. To see why: surfacevis status --version {job.version.name}"] if short else []
    if not kept and selected.dropped[UNTAGGED]:
        notes.append(
            "Nothing was selected. If few roads have surface and smoothness tags, select without them: "
            "set `matching: null` and a `selection.total` in a version of your own."
        )
    elif not kept:
        notes.append("Nothing was selected. Choose a larger area, or loosen the version's `photos` and `selection`.")
    return notes


def _pool(job: Job) -> list[Part]:
    if job.ledger.table("selection"):
        return [partial(tables.only, picks.to_arrow(picks.conform(job.ledger.table_rows("selection"))))]
    if job.version.draws_from:
        sources = [(source.chunk, tables.read(source, "selection")) for source in map(job.of, job.version.draws_from)]
        union = pd.concat(photos[photos["chunk"] == chunk] if chunk else photos for chunk, photos in sources)
        return [partial(tables.only, picks.to_arrow(union))]
    if job.version.matching:
        return [partial(tables.read_part, path) for path in tables.table_files(job, "matches")]
    return [partial(tables.read_tile, job.workspace.root, tile) for tile in tables.image_files(job)]


def _candidate_filter(job: Job, origin: Job, held_out: list[str], excluded: dict[str, TextSet]) -> CandidateFilter:
    version = job.version
    class_columns = ("surface", "smoothness") if version.matching else ()
    if job.ledger.table("selection"):
        # An imported selection is kept as it is.
        any_photo = Photos(panoramas=True, exclude_highways=[])
        return CandidateFilter(Selection(), Eligibility(any_photo, excluded=excluded), version.seed, (), None)
    test_tiles = set().union(*leaks.city_tiles(job.workspace).values())
    eligibility = Eligibility(
        version.photos,
        areas=places.areas(job),
        test_tiles=TextSet(test_tiles),
        test_sequences=TextSet(_test_sequences(origin, test_tiles)),
        held_out_tiles=TextSet(held_out),
        held_out_sequences=TextSet(sequences_in(job, _tile_paths(origin, set(held_out)))),
        excluded=excluded,
    )
    rules = version.selection
    if rules.active:
        rules = rules.model_copy(update={"per_class": None, "total": rules.active.candidates, "other_classes": True})
    everything = not version.matching or (rules.other_classes and not rules.classes)
    wanted = None if everything else wanted_classes(version, job.settings.classes)
    return CandidateFilter(rules, eligibility, version.seed, class_columns, wanted)


def _tile_paths(job: Job, tiles: set[str]) -> list[str]:
    files = tables.image_files(job) if tiles and tables.table_files(job, "images") else []
    return [file["path"] for file in files if file["tile"] in tiles]


def _test_sequences(job: Job, test_tiles: set[str]) -> set[str]:
    """The sequences in a test city, according to step 0 or an imported table."""
    sequences = leaks.barred_sequences(job.workspace)
    if job.ledger.table("matches"):
        rows = job.ledger.table_rows("matches", ["tile", "sequence_id"])
        sequences |= set(rows["sequence_id"][rows["tile"].isin(test_tiles)].dropna())
    return sequences | sequences_in(job, _tile_paths(job, test_tiles))


def _class_report(job: Job, photos: pd.DataFrame, selected: Selected) -> dict[str, ClassSelection]:
    rules = job.version.selection
    if job.version.matching:
        counts, quota = Counter(osm_classes(photos).dropna().tolist()), rules.per_class
        names = [*wanted_classes(job.version, job.settings.classes), *counts]
    else:
        counts, quota, names = Counter({ANY_CLASS: len(photos)}), rules.per_class or rules.total, [ANY_CLASS]
    if job.ledger.table("selection"):
        quota = None
    reached_total = len(photos) >= (rules.total or float("inf"))
    return {
        name: ClassSelection(
            quota=quota,
            eligible=selected.eligible.get(name, 0),
            selected=counts[name],
            short=selected.short.get(name, "a lack of eligible photos")
            if counts[name] < (quota or 0) and not reached_total
            else None,
        )
        for name in names
    }


def _ask_for_more_tiles(job: Job, short: list[str]) -> list[str]:
    """Send the run back to step 1, until the quotas are met or `tiles.extra_rounds` is spent. Returns a note if so."""
    rounds = extra_rounds(job)
    more = {name: rounds.get(name, 0) + 1 for name in short if rounds.get(name, 0) < job.version.tiles.extra_rounds}
    if not more:
        return []
    job.ledger.add(SHORT_QUOTAS.kind, WHOLE, rounds=rounds | more)
    return [f"Back to step 1, for more tiles: too few photos of {', '.join(more)}."]
