import pandas as pd

from surfacevis.annotation.dealing import hand_out
from surfacevis.annotation.label_table import is_in
from surfacevis.annotation.ledger import Entry
from surfacevis.config.version import REVIEWS
from surfacevis.datasets import leaks, learning, tables
from surfacevis.datasets.chunks import Chunks
from surfacevis.datasets.lineage import source_labels
from surfacevis.datasets.predictors import Purpose, predictor_for
from surfacevis.prediction.review import doubts_too_many, quality_suspects, type_suspects
from surfacevis.runner.fingerprints import digest
from surfacevis.runner.runner import digests_of
from surfacevis.runner.stage import Outcome, Record
from surfacevis.steps.review import Review
from surfacevis.steps.step6_batches.work import task_files


def review(step: Review) -> Outcome:
    """List the labels whose type or quality is probably wrong, and hand out those not yet reviewed."""
    job, field = step.job, step.field
    chunk, everything = REVIEWS[field], tables.read(job, "labels")
    is_reviewed = learning.is_usable(everything) & everything[f"surface_{field}"].notna()
    if job.version.review_types:
        is_reviewed &= everything["surface_type"].isin(job.version.review_types)
    # Skip test photos: correcting only the labels that a model doubts would inflate that model's scores.
    is_test, would_leak = leaks.is_test(everything), leaks.leaking(job.workspace, everything).notna()
    labels = everything[is_reviewed & ~is_test & ~would_leak]
    found = _suspects(step, labels)
    suspects = found.rows()
    path = tables.write(job, "review", suspects, field)

    sent = job.ledger.rows("handout", chunk=chunk, columns=["image_id"])
    seen = is_in(suspects["image_id"], [*sent["image_id"], *labels.loc[labels["chunk"] == chunk, "image_id"]])
    is_poor_model = doubts_too_many(len(suspects), found.details["checked"])
    to_send = suspects[:0] if is_poor_model else suspects[~seen]
    photos = learning.with_paths(job, to_send[["image_id"]].merge(labels, on="image_id"))
    gone = photos["path"].isna()
    prefilled = photos[~gone].rename(columns={"surface_type": "surface", "surface_quality": "smoothness"})
    if len(prefilled):
        tasks = prefilled[["image_id", "path", "surface", "smoothness"]]
        hand_out(job.workspace, job.version, chunk, tasks)

    unchecked = {
        "without a prediction": found.details["unpredicted"],
        "held out for testing": int((is_reviewed & is_test).sum()),
        "too close to the test set": int((is_reviewed & would_leak).sum()),
    }
    notes = [
        f"The model doubts {len(suspects):,} of them: {(~gone).sum():,} sent to people now, {seen.sum():,} sent "
        "earlier." + (f" No longer available: {gone.sum():,}." if gone.any() else ""),
        *found.details["notes"],
    ]
    if is_poor_model and not seen.all():
        notes.insert(
            1,
            "A model that doubts over a third of the labels is mostly wrong itself, so people are not asked. "
            "The review runs again when there are new labels. To see the doubted labels: "
            f"surfacevis export review --version {job.version.name} -o doubts.csv",
        )
    outputs = [path, *task_files(job, chunk)]
    return Outcome(found.details["checked"], "labels", unchecked, notes, outputs, verbs=("checked", "skipped"))


def _suspects(step: Review, labels: pd.DataFrame) -> Entry:
    """The ledger entry that lists the doubted labels. It is computed only if the review's inputs have changed.

    The review's answers change the labels. If `data/` were rebuilt, a model trained on the changed labels would doubt
    other photos, and people would get an unexpected batch.
    """
    job, chunk = step.job, REVIEWS[step.field]
    inputs = _inputs_digest(step)
    earlier = job.ledger.entries("suspects", chunk=chunk)
    if earlier and earlier[-1].details["inputs"] == inputs and not job.force:
        return earlier[-1]
    predictor = predictor_for(job, Purpose.TYPE_REVIEW if step.field == "type" else Purpose.QUALITY_REVIEW)
    predictions = predictor.predict(labels)
    find_suspects = type_suspects if step.field == "type" else quality_suspects
    suspects = find_suspects(labels, predictions, job.settings.classes).assign(review=step.field)
    checked = int(is_in(labels["image_id"], predictions["image_id"]).sum())
    counts = {"checked": checked, "unpredicted": len(labels) - checked}
    return job.ledger.add("suspects", chunk, suspects, inputs=inputs, notes=list(predictor.notes), **counts)


def keep_earlier_suspects(step: Review, record: Record) -> None:
    """Copy a review's list from `data/`, where 0.1.0 kept it, to the ledger. `record` must be up to date."""
    job, chunk = step.job, REVIEWS[step.field]
    path = tables.table_path(job, "review", step.field)
    if path.exists() and not job.ledger.stamp("suspects", chunk=chunk):
        checked = record.kept + record.dropped.get("that the prediction bears out", 0)
        counts = {"checked": checked, "unpredicted": record.dropped.get("without a prediction", 0)}
        job.ledger.add("suspects", chunk, pd.read_parquet(path), inputs=_inputs_digest(step), notes=[], **counts)


def _inputs_digest(step: Review) -> str:
    sources = (source_labels(step.job.of(source)) for source in Chunks(step.job).sources)
    source_rows = [table[["image_id", "surface_type", "surface_quality"]].to_csv(index=False) for table in sources]
    return digest([digests_of(step.fingerprint()), source_rows])
