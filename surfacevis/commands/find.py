"""`find similar` and `find vlm`: propose photos of rare classes, for people to confirm."""

from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from surfacevis.annotation.label_table import class_names
from surfacevis.commands.search import Finds, Search, pool_to_search, send_to_people
from surfacevis.datasets import learning
from surfacevis.datasets.job import Job
from surfacevis.errors import UserError
from surfacevis.prediction import similarity, table
from surfacevis.prediction.prompt import UNUSABLE, Question
from surfacevis.prediction.vlm import Client
from surfacevis.progress import log, track
from surfacevis.runner.executor import in_threads
from surfacevis.runner.workspace import Where
from surfacevis.text import count

if TYPE_CHECKING:
    from surfacevis.vision.classifier.embedding import Embedder

LIMIT = 100
MIN_EXAMPLES, MAX_EXAMPLES, MAX_REJECTED = 2, 1000, 2000


def similar(
    workspace: Where,
    version: str | None = None,
    chunk: str | None = None,
    *,
    classes: list[str] | None = None,
    limit: int = LIMIT,
    cosine: bool = False,
    backbone: str | None = None,
    model: Path | None = None,
    potholes: Path | None = None,
) -> Finds:
    """Propose up to `limit` photos of each class that look like its labelled examples, and hand them out."""
    job = pool_to_search(workspace, version, chunk)
    site = learning.site(job)
    from surfacevis.vision.classifier.embedding import Embedder

    embedder = (
        learning.load(job, model).embedder(site) if model else Embedder.of(learning.model_settings(job, backbone), site)
    )
    with job.workspace.lock(job.version.name):
        search = Search(job, classes, potholes)
        counts = class_names(search.labels).value_counts().reindex(search.wanted, fill_value=0)
        if counts.max() < MIN_EXAMPLES:
            sources = " and ".join(job.version.learn_from)
            mend = f"Have people label {sources} first" if sources else "List labelled versions under 'learn_from'"
            raise UserError(
                f"A search needs {MIN_EXAMPLES} labelled photos of a class, but {counts.idxmax()} has {counts.max()}. "
                f"{mend}, and then use `run`. To search without examples: "
                f"surfacevis find vlm --version {job.version.name}"
            )
        search.notes += [
            f"{name}: too few labelled examples to search." for name in counts.index[counts < MIN_EXAMPLES]
        ]
        found: dict[str, pd.DataFrame] = {}
        for name in counts.index[counts >= MIN_EXAMPLES]:
            pool = search.candidates(name)
            pool = pool[~pool["image_id"].isin([photo for rows in found.values() for photo in rows["image_id"]])]
            found[name] = _most_similar(search, name, pool, embedder, limit, cosine)
        finds = search.record("cosine" if cosine else "similar", found)
    return send_to_people(job, finds)


def _most_similar(
    search: Search, name: str, pool: pd.DataFrame, embedder: "Embedder", limit: int, cosine: bool
) -> pd.DataFrame:
    job = search.job

    def embed(photos: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
        readable, features = embedder.embed([job.workspace.path(path) for path in photos["path"]], [])
        return photos.iloc[readable].reset_index(drop=True), features

    if pool.empty:
        search.notes.append(f"{name}: no candidates.")
        return pool
    (pool, features), (known, known_features) = (
        embed(pool),
        embed(learning.on_disk(job, _training_examples(search, name))),
    )
    is_example = (class_names(known) == name).to_numpy()
    if not is_example.any():
        raise UserError(f"Every labelled photo of {name} is gone or unreadable, so there is nothing to search for.")
    dimensions = slice(embedder.encoder.widths()[0] if cosine else None)
    rank = similarity.highest_cosine if cosine else similarity.learnt
    scores, threshold = rank(
        known_features[is_example, dimensions], known_features[~is_example, dimensions], features[:, dimensions]
    )
    pool = pool.assign(score=scores)
    order = search.best_first(name, pool[scores > threshold]).index.to_numpy()
    chosen, repeats = (
        (list(order[:limit]), 0) if cosine else similarity.distinct(features, order, known_features, limit)
    )
    search.notes.append(
        f"{name}: {len(chosen):,} of {count(len(pool), 'candidate')}, from {count(is_example.sum(), 'example')} and "
        f"{count((~is_example).sum(), 'rejected photo')}; {len(order):,} passed the threshold of {threshold:.2f}"
        + (f"; skipped {count(repeats, 'near-duplicate')}." if repeats else ".")
    )
    return pool.loc[chosen]


def _training_examples(search: Search, name: str) -> pd.DataFrame:
    """Positive examples, then negative ones: wrong proposals, other qualities of the type, and unusable photos."""
    labels, (kind, grade) = search.labels, name.split("/")
    finds = search.job.ledger.rows("finds", columns=["image_id", "surface", "smoothness"])
    proposed = labels["image_id"].isin(
        finds.loc[(finds["surface"] == kind) & (finds["smoothness"] == grade), "image_id"]
    )
    is_example, is_rejection = class_names(labels) == name, labels["unusable"].isin(table.REJECTIONS)
    other = ~is_example & (learning.is_usable(labels) | is_rejection)
    alike = (labels["surface_type"] == kind) | is_rejection
    rejected = pd.concat([labels[other & proposed], labels[other & ~proposed & alike]])
    return pd.concat([labels[is_example].head(MAX_EXAMPLES), rejected.head(MAX_REJECTED)])


def vlm(
    workspace: Where,
    version: str | None = None,
    chunk: str | None = None,
    *,
    classes: list[str] | None = None,
    max_requests: int | None = None,
    examples: bool = True,
    potholes: Path | None = None,
    dry_run: bool = False,
) -> Finds:
    """Ask a vision-language model for each candidate's quality, and hand out those of a wanted class.

    If the budget or the server ends it early, what was found is handed out before the error is raised.
    """
    job = pool_to_search(workspace, version, chunk)
    settings = job.settings.classifier.vlm
    budget = max_requests or settings.max_requests
    client = Client(settings, job.workspace.data / "vlm", budget)
    with job.workspace.lock(job.version.name):
        search = Search(job, classes, potholes)
        # Classes take turns, so that a small budget is shared among them.
        queues = [search.best_first(name, search.candidates(name)).reset_index(drop=True) for name in search.wanted]
        photos = pd.concat(queues).sort_index(kind="stable").drop_duplicates("image_id", ignore_index=True)
        questions = {kind: _question(search, kind, examples) for kind in photos["surface"].unique()}
        asks = [(questions[kind], job.workspace.path(path)) for kind, path in photos[["surface", "path"]].to_numpy()]
        answers = [client.cached(*ask) for ask in asks]
        unasked = [position for position, answer in enumerate(answers) if answer is None]
        estimate = _estimate(job, len(asks), [asks[position][0] for position in unasked], budget)
        if dry_run:
            return Finds(notes=[*search.notes, estimate])
        log.info(estimate)

        turns = takewhile(lambda _: client.stop is None, unasked)
        replies = in_threads(lambda position: (position, client.ask(*asks[position])), turns, settings.workers)
        for position, answer in track(replies, f"Asking {settings.model}", min(len(unasked), budget)):
            answers[position] = answer
        predicted_class = photos["surface"] + "/" + pd.Series(answers, dtype="str")
        found = {name: photos[predicted_class == name] for name in search.wanted}
        search.notes += [f"{name}: {len(rows):,} found." for name, rows in found.items()]
        search.notes.append(
            f"Sent {count(client.requests, 'request')} with {client.tokens:,} input tokens. "
            f"Of {count(len(asks), 'candidate')}: {answers.count(UNUSABLE):,} unusable, "
            f"{answers.count(None):,} without a valid answer yet."
        )
        if client.stop and not predicted_class.isin(search.wanted).any():
            raise type(client.stop)(f"{client.stop}\n{search.notes[-1]}")
        finds = search.record("vlm", found)
    send_to_people(job, finds)
    if client.stop:
        raise type(client.stop)("\n".join([str(client.stop), *finds.notes]))
    return finds


def _question(search: Search, kind: str, with_examples: bool) -> Question:
    job, labels = search.job, search.labels
    grades = [grade for name, grade in job.settings.classes.pairs if name == kind]
    spares = labels[(labels["surface_type"] == kind) & with_examples].groupby("surface_quality").head(3)
    shown = learning.on_disk(job, spares).drop_duplicates("surface_quality").set_index("surface_quality")["path"]
    return Question(kind, grades, {g: Path(shown[g]) for g in grades if g in shown}, job.settings.classifier.vlm)


def _estimate(job: Job, candidates: int, questions: list[Question], budget: int) -> str:
    settings = job.settings.classifier.vlm
    tokens = sum(question.estimated_tokens for question in questions[:budget])
    price = settings.price_per_million_tokens
    return (
        f"{count(candidates, 'candidate')}, {candidates - len(questions):,} of them answered before. Estimate: "
        f"{count(min(len(questions), budget), 'request')} to {settings.model} (max_requests is {budget:,}), "
        f"about {tokens:,} input tokens"
        + ("." if price is None else f", which cost about {tokens * price / 1e6:,.2f}.")
    )
