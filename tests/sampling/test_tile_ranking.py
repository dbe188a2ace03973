import pandas as pd
import pytest

from surfacevis.config.classes import Classes
from surfacevis.config.version import Version
from surfacevis.sampling.tiles import hold_out, rank, tile_table


def ranked(rows, **tiles):
    tags = pd.DataFrame(rows, columns=["tile", "highway", "surface", "smoothness", "ways"])
    return {ranking.name: ranking.tiles for ranking in rank(set(tags["tile"]), tags, Version(tiles=tiles), Classes())}


def test_a_class_draws_from_tiles_at_or_above_its_median_counted_by_cleaned_tags():
    rows = [(f"t{ways}", "track", "gravel", "horrible", ways) for ways in (1, 2, 3, 4, 50)]
    rows += [("t2", "track", "dirt", "very_bad", 5), ("t1", "motorway", "gravel", "horrible", 99)]
    rows += [(f"empty{number}", "path", None, None, 9) for number in range(20)]
    rankings = ranked(rows, strategy="per_class")
    assert sorted(rankings["unpaved/very_bad"]) == ["t2", "t4", "t50"]
    assert rankings["sett/bad"] == []


def test_random_tiles_need_enough_tagged_roads_and_can_favour_towns():
    rows = [(f"town{number}", "path", "sett", "bad", 300) for number in range(100)]
    rows += [(f"field{number}", "path", "sett", None, 10) for number in range(900)]

    def towns_among_first_50(**tiles):
        return sum(tile.startswith("town") for tile in ranked(rows, strategy="random", **tiles)["random"][:50])

    assert towns_among_first_50() < 15
    assert towns_among_first_50(favour_roads=2) > 45
    assert len(ranked(rows, strategy="random", min_tagged_roads=1)["random"]) == 100


def test_the_held_out_tiles_are_one_edge_and_never_everything():
    held = hold_out({f"{x}_{y}_14": 10 for x in range(5) for y in range(3)}, 0.2)
    assert held == ["0_0_14", "0_1_14", "0_2_14"]
    assert hold_out({"1_1_14": 10, "2_1_14": 0}, 0.9) == []


def test_a_tiles_centre_is_in_its_own_row():
    assert tile_table(["8500_5480_14"], [0], ["all"]).loc[0, ["lon", "lat"]].tolist() == pytest.approx(
        [6.77856, 51.06211], abs=1e-5
    )
