"""What the page shows, as JSON: tasks, labels and the class guide."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from surfacevis.annotation.desk import Desk, OpenTask
from surfacevis.datasets.job import Job
from surfacevis.prediction.focus import WHOLE_ROAD, Box, focus_box
from surfacevis.publish.web import colours
from surfacevis.runner.fingerprints import digest

Json = dict[str, Any]
GRID_SIZE = 20
_LOOK_AHEAD = 10 * GRID_SIZE
_WHOLE_PICTURE = (0, 0, 1, 1)


class Content:
    def __init__(self, job: Job, desk: Desk) -> None:
        self._job, self._desk = job, desk
        self.photos: dict[str, Path] = {}
        """The only files that may be served, by the key in their URL."""

    def setup(self) -> Json:
        classes, guide = self._job.settings.classes, self._desk.guide()
        type_colours, grade_colours = colours.distinct(classes.types), colours.graded(classes.qualities)
        types = [
            {
                "name": kind.name,
                "description": kind.description,
                "colour": type_colours[kind.name],
                "grades": [
                    {
                        "name": grade.name,
                        "description": grade.description,
                        "colour": grade_colours[grade.name],
                        "examples": [self._photo(example.image_id, example.path) for example in grade.examples],
                    }
                    for grade in kind.grades
                ],
            }
            for kind in guide.types
        ]
        names = {"version": self._job.version.name, "annotator": self._desk.name}
        return names | {"rules": guide.rules, "types": types, "qualities": classes.qualities}

    def tasks(self, held: Collection[str]) -> Json:
        """The next grid, without the tasks that the page already `held`. `closed` lists held tasks that are done."""
        tasks = self._desk.tasks()
        grid = [
            self._photo(task.image_id, task.path) | {"id": task.id, "type": task.surface, "grade": task.smoothness}
            for task in next_grid([task for task in tasks if task.id not in held])
        ]
        # A tab may hold tasks from before the server was restarted.
        self.photos |= {_key(task.path): task.path for task in tasks if task.id in held}
        closed = sorted(set(held) - {task.id for task in tasks})
        return {"grid": grid, "closed": closed, "open": len(tasks), "answered": self._desk.answered()}

    def labels(self, name: str | None, after: str) -> Json:
        """The count of each class, and a grid of the photos in the class `name` whose ids come after `after`."""
        # Hide other people's labels for photos that this person must still answer independently.
        still_to_answer = {task.image_id for task in self._desk.tasks()}
        labels = {photo: one for photo, one in self._desk.labels().items() if photo not in still_to_answer}
        counts = Counter(one.label for one in labels.values())
        names = [known for known in dict.fromkeys([*self._job.settings.classes.names, *counts]) if counts[known]]
        name = name if name in names else next(iter(names), "")
        kind, _, grade = name.partition("/")
        label = {"type": kind, "grade": grade} if grade else {"unusable": name}
        later = sorted(photo for photo, one in labels.items() if one.label == name and photo > after)
        return {
            "counts": [[known, counts[known]] for known in names],
            "name": name,
            "grid": [self._photo(photo, labels[photo].path) | {"id": photo} | label for photo in later[:GRID_SIZE]],
            "more": len(later) > GRID_SIZE,
        }

    def _photo(self, image_id: str, path: Path) -> Json:
        key = _key(path)
        self.photos[key] = path
        return {"photo": image_id, "url": f"/photos/{key}", "focus": self._focus(path)}

    def _focus(self, path: Path) -> Box:
        if self._job.settings.classifier.crop == "none":
            return _WHOLE_PICTURE
        return focus_box(path) if path.is_file() else WHOLE_ROAD


def next_grid(tasks: Sequence[OpenTask]) -> list[OpenTask]:
    """The oldest task, with others of the same suggested type. Other types fill any remaining places.

    If the oldest batch can fill a grid, only that batch is used, so that one round is finished before the next.
    """
    oldest = [task for task in tasks[:_LOOK_AHEAD] if _batch(task) == _batch(tasks[0])]
    by_type: dict[str | None, list[OpenTask]] = {}
    for task in oldest if len(oldest) >= GRID_SIZE else tasks[:GRID_SIZE]:
        by_type.setdefault(task.surface, []).append(task)
    return [task for group in by_type.values() for task in group][:GRID_SIZE]


def _batch(task: OpenTask) -> str:
    return task.id.partition("-")[0]


def _key(path: Path) -> str:
    return digest(str(path))
