import pytest
import torch
from torch import nn

from surfacevis.errors import SurfacevisError
from surfacevis.vision import trainer

CPU = torch.device("cpu")


class Killed(Exception):
    pass


class Doubling:
    steps = 4

    def __init__(self, scores=None, dies_in=None):
        self.scores, self.dies_in, self.epochs, self.seen = scores, dies_in, 0, []

    def batches(self, rng):
        self.epochs += 1
        if self.epochs == self.dies_in:
            raise Killed
        for _ in range(self.steps):
            yield (torch.from_numpy(rng.random((4, 2, 5, 5), "float32")),)

    def loss(self, network, batch):
        return ((network(batch[0]).float() - 2 * batch[0]) ** 2).mean()

    def validate(self, network):
        self.seen.append(network[0].weight.clone())
        return {"score": self.scores[self.epochs - 1]} if self.scores else {}


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(2, 2, 3, padding=1), nn.BatchNorm2d(2), nn.Dropout(0.1))


def recipe(**changes):
    return trainer.Recipe(**{"epochs": 5, "learning_rate": 0.05, "checkpoint_seconds": 0} | changes)


def test_killed_run_goes_on_and_ends_as_an_unbroken_one(tmp_path):
    whole, resumed, checkpoint = network(), network(), tmp_path / "model.resume"
    expected = trainer.train(whole, Doubling(), recipe(), CPU)
    with pytest.raises(Killed):
        trainer.train(network(), Doubling(dies_in=3), recipe(), CPU, checkpoint=checkpoint)
    history = trainer.train(resumed, task := Doubling(), recipe(), CPU, checkpoint=checkpoint)
    assert task.epochs == 3
    assert [row["loss"] for row in history] == [row["loss"] for row in expected]
    assert torch.equal(resumed[0].weight, whole[0].weight)
    assert not checkpoint.exists()


@pytest.mark.parametrize("damage", [False, True])
def test_checkpoint_of_other_data_or_a_damaged_one_is_not_used(tmp_path, damage):
    checkpoint = tmp_path / "model.resume"
    with pytest.raises(Killed):
        trainer.train(network(), Doubling(dies_in=3), recipe(), CPU, checkpoint=checkpoint, inputs="old")
    if damage:
        checkpoint.write_bytes(checkpoint.read_bytes()[:-9])
    trainer.train(
        network(), task := Doubling(), recipe(), CPU, checkpoint=checkpoint, inputs="old" if damage else "new"
    )
    assert task.epochs == 5


def test_early_stopping_keeps_the_best_epoch():
    model, task = network(), Doubling(scores=[0.1, 0.9, 0.5, 0.6, 1.0])
    history = trainer.train(model, task, recipe(patience=2), CPU)
    assert len(history) == 4
    assert trainer.best_epoch(history)["epoch"] == 2
    assert torch.equal(model[0].weight, task.seen[1])


def test_without_a_score_patience_never_runs_out():
    assert len(trainer.train(network(), Doubling(), recipe(patience=1), CPU)) == 5


def test_diverging_run_says_so():
    task = Doubling()
    task.loss = lambda network, batch: network(batch[0]).sum() * torch.nan
    with pytest.raises(SurfacevisError, match="lower learning rate"):
        trainer.train(network(), task, recipe(), CPU)
