"""The real pipeline on a generated town, with a script in place of annotators."""

from pathlib import Path

from surfacevis.annotation.scripted import answer_open_tasks
from surfacevis.commands import demo_town
from surfacevis.commands.report import report as write_report
from surfacevis.config.settings import SETTINGS_FILE
from surfacevis.errors import SurfacevisError, UserError
from surfacevis.extras import has_extra
from surfacevis.files import PARTIAL_PREFIX
from surfacevis.outputs import MARKS, write_output
from surfacevis.pipeline import running as pipeline
from surfacevis.runner.workspace import Workspace

VERSION, WITH_MODEL = "demo", "demo-reviewed"

_SETTINGS = f"""\
# The demo's workspace. The town and its photos are generated, and the annotations are scripted.
osm: town.osm
imagery: {{source: folder, path: photos, creator: surfacevis demo (generated), licence: CC0-1.0, anonymised: true}}
test_cities:
  - {{name: West End, area: {[round(side, 4) for side in demo_town.TEST_AREA]}}}
annotators: 2
"""
_VERSIONS = {
    VERSION: """\
description: The generated town, up to step 7 with no model
tiles: {strategy: all}
selection: {per_class: 24, max_per_sequence: 4}
chunks:
  c0: {per_class: 2, inter_rater: true}
  c1: {per_class: 10}
""",
    "demo-filtered": """\
description: More of the town, filtered by a model that learns from the demo's labels
top_up: demo
selection: {per_class: 6}
chunks:
  c1: {per_class: all, filter: {learn_from: [demo]}}
""",
    WITH_MODEL: """\
description: All the demo's labels, after a review of types and qualities
kind: labelled
labels: [demo, demo-filtered]
review: [type, quality]
""",
}


def demo(folder: str | Path = "demo", *, report: pipeline.Report = lambda line: None) -> Workspace:
    """Make the town in `folder`, or go on with the one that is there, and run as far as the installed extras allow."""
    root = Path(folder)
    settings = root / SETTINGS_FILE
    if (
        root.exists()
        and any(not path.name.startswith((MARKS, PARTIAL_PREFIX)) for path in root.iterdir())
        and not (settings.exists() and settings.read_bytes().startswith(_SETTINGS[:23].encode()))
    ):
        raise UserError(f"{root} holds other files, and stays as it is. Give an empty folder: surfacevis demo DIR")
    write_output(settings, _SETTINGS.encode())
    for name, recipe in _VERSIONS.items():
        write_output(root / "configs" / f"{name}.yaml", recipe.encode())
    shown = demo_town.build(root)
    report(f"Generated a town with {len(shown):,} pictures in {root}. No person labels them: the answers are scripted.")

    workspace = Workspace(root)
    _run_with_scripted_answers(workspace, VERSION, shown, report)
    furthest = VERSION
    if not has_extra("vision"):
        report('\nWith the vision extra (pip install ".[vision]"), the demo goes on to the model and steps 8 and 9.')
    else:
        try:
            _run_with_scripted_answers(workspace, WITH_MODEL, shown, report)
            furthest = WITH_MODEL
        except SurfacevisError as error:
            report(f"\nThe part with the model was left out. {error}")

    page = root / workspace.relative(write_report(workspace, furthest))
    report(f"\nThe class folders, from scripted labels: {page.with_name('annotated')}")
    report(f"To see where it stands: surfacevis -C {root} status --version {furthest}")
    report(f"Open the report in a browser: {page}")
    return workspace


def _run_with_scripted_answers(
    workspace: Workspace, version: str, shown: dict[str, demo_town.Label | None], report: pipeline.Report
) -> None:
    def answer(image_id: str) -> demo_town.Label | None:
        return shown[image_id.partition("-")[0]]  # an id starts with the file's name

    while pipeline.run(workspace, version, report=report).waiting:
        answered = sum(answer_open_tasks(workspace, name, answer) for name in _VERSIONS)
        if not answered:
            break
        report(f"A script answered {answered:,} tasks, in place of annotators.")
