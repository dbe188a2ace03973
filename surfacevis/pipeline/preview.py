"""A dry run: what would run, what it would cost, and the most that it could select."""

import math
from dataclasses import dataclass

from surfacevis.datasets.job import Job
from surfacevis.pipeline.plan import Plan
from surfacevis.pipeline.running import open_version
from surfacevis.pipeline.stages import Stages
from surfacevis.runner.runner import Runner
from surfacevis.runner.workspace import Where


@dataclass
class Preview:
    would_run: list[str]
    waiting: list[str]
    estimates: list[str]

    def __str__(self) -> str:
        lines = [*(f"Would run {stage}" for stage in self.would_run), *(f"Waiting for {what}" for what in self.waiting)]
        return "\n".join([*(lines or ["Nothing to do."]), *self.estimates])


def preview(workspace: Where, version: str, chunk: str | None = None, *, until: int = 9) -> Preview:
    """Asks for no imagery and marks no step done. It does read the roads, and keeps them for the real run."""
    workspace, target, chunk = open_version(workspace, version, chunk)
    stages, runner = Stages(workspace, target), Runner(workspace)
    plan = Plan(stages, in_order_from=None if chunk or until < 6 else 5).of(target, chunk)
    states = {stage: runner.state(stage) for stage in plan if stage.owner != target.name or (stage.step or 0) <= until}
    due = {stage: state for stage, state in states.items() if state.name in ("missing", "stale")}
    draws_tiles = any((stage.owner, stage.step) == (target.name, 1) for stage in plan) and not stages.job(
        target
    ).ledger.table("tiles")
    return Preview(
        [f"{stage}: {state.name}{f', {state.reason}' if state.reason else ''}" for stage, state in due.items()],
        list(dict.fromkeys(state.reason for state in states.values() if state.name == "waiting")),
        _estimates(stages.job(target), bool(stages.roads(target))) if draws_tiles else [],
    )


def _estimates(job: Job, has_roads: bool) -> list[str]:
    from surfacevis.datasets import places
    from surfacevis.imagery.tiles import TileStore
    from surfacevis.sampling.tiles import wanted_classes
    from surfacevis.steps.roads import work as roads
    from surfacevis.steps.step1_tiles.work import rank_tiles

    store, rules = TileStore(job.workspace), job.version.selection
    snapshot = (job.roads or roads.snapshot(job)) if has_roads else None
    listing = store.listing()
    rankings, _ = rank_tiles(job, snapshot, listing)
    tiles = {tile for ranking in rankings for tile in ranking.tiles[: ranking.wanted]}
    in_area = places.area_tiles(job, snapshot, listing)
    test_tiles = {tile for touching in places.test_tiles(job).values() if touching & in_area for tile in touching}
    lines = [
        f"Tiles: {len(tiles):,} for the pool, if each has enough photos, and {len(test_tiles):,} for the test cities."
    ]
    if listing is None:
        requests = sum(store.cached(tile) is None for tile in tiles | test_tiles)
        days = math.ceil(requests / job.settings.imagery.tiles_per_day)
        lines.append(
            f"Tiles still to fetch: at least {requests:,}, within the budget of {days} day{'s' * (days != 1)}."
        )

    classes = len(wanted_classes(job.version, job.settings.classes)) if job.version.matching else 1
    quota = min(filter(None, (rules.per_class and rules.per_class * classes, rules.total)), default=None)
    # A tile without photos is replaced by the next in its ranking, which no other class may share.
    most_tiles = min(sum(min(r.wanted, len(r.tiles)) for r in rankings), len({t for r in rankings for t in r.tiles}))
    by_tiles = rules.max_per_tile and most_tiles * rules.max_per_tile * (classes if rules.caps == "per_class" else 1)
    if by_tiles is not None and (quota is None or by_tiles < quota):
        asked = f"; the quotas ask for {quota:,}" if quota else ""
        lines.append(
            f"Ceiling: {by_tiles:,} photos, from {most_tiles:,} tiles at {rules.max_per_tile} per tile{asked}."
        )
    elif quota:
        lines.append(f"Ceiling: {quota:,} photos, the quotas.")
    return lines
