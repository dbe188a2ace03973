"""Which of a person's open tasks are shown together."""

from collections.abc import Sequence

from surfacevis.annotation.desk import OpenTask

GRID_SIZE = 20
_LOOK_AHEAD = 10 * GRID_SIZE


def next_grid(tasks: Sequence[OpenTask]) -> list[OpenTask]:
    """The oldest task, with others that have the same suggested type. Other types fill the room that is left.

    Only the oldest batch is drawn on if it fills a grid, so that a round is finished before the next is begun.
    """
    oldest = [task for task in tasks[:_LOOK_AHEAD] if _batch(task) == _batch(tasks[0])]
    by_type: dict[str | None, list[OpenTask]] = {}
    for task in oldest if len(oldest) >= GRID_SIZE else tasks[:GRID_SIZE]:
        by_type.setdefault(task.surface, []).append(task)
    return [task for group in by_type.values() for task in group][:GRID_SIZE]


def _batch(task: OpenTask) -> str:
    return task.id.partition("-")[0]
