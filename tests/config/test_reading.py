import pytest

from surfacevis import UserError, Workspace

CLEAN = """\
extends: V0.10
description: Lüneburg
seed: 7
matching: {trim: 0.25}
selection:
  caps: per_class
  classes: [sett]
"""


def load(root, text, name="mine", encoding="utf-8"):
    (root / "configs").mkdir(exist_ok=True)
    (root / "configs" / f"{name}.yaml").write_bytes(text.encode(encoding))
    return Workspace(root).versions[name]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN, "utf-16"),
        (CLEAN, "cp1252"),
        (CLEAN.replace("  ", "\t"), "utf-8"),
        (CLEAN.replace("  ", "\N{NO-BREAK SPACE}" * 2), "utf-8"),
        (CLEAN.replace("V0.10", "0.10"), "utf-8"),
        (CLEAN.replace("selection", "Selection").replace("per_class", "Per-Class"), "utf-8"),
        (CLEAN.replace("{trim: 0.25}", "\n  trim: 0,25").replace("[sett]", "sett"), "utf-8"),
        ("---\n" + CLEAN + "tiles:\n  # count: 5\n", "utf-8"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, text, encoding):
    clean = load(tmp_path, CLEAN)
    assert (clean.labels, clean.description, clean.matching.trim) == (["V0.9"], "Lüneburg", 0.25)
    assert load(tmp_path, text, encoding=encoding).model_dump(exclude={"extends"}) == clean.model_dump(
        exclude={"extends"}
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("selection: {per_clas: 5}", "'selection.per_clas' is not a setting. Did you mean 'per_class'?"),
        ("chunks: {c0: {per_class: 1, filtre: {}}}", "'chunks.c0.filtre' is not a setting. Did you mean 'filter'?"),
        ("tiles: {strategy: randm}", "Did you mean 'random'?"),
        ("selection: {per_class: -1}", "selection.per_class is '-1': it should be greater than 0"),
        ("selection:\n  per_class: 1,000", "selection.per_class is '1,000'"),
        ("selection: {classes: [set/bad]}", "Did you mean 'sett/bad'?"),
        ("# all commented out", "is empty"),
        ("selection: 5", "selection is '5': it should hold indented"),
        ("photos: {from: 01/02/2021}", "year-month-day"),
        ("chunks: {../up: {per_class: 1}}", "names become file names"),
        ("extends: V0.55", "Did you mean 'V0.5'?"),
        ("extends: mine", "cycle"),
        ("kind: labelled\nlabels: [mine]", "builds on itself"),
        ("kind: labelled\nlabels: [V0.44]", "There is no version 'V0.44'"),
        ("seed: 1\nseed: 2", "line 2: 'seed' is given twice"),
        ("seed: [1", "line 1"),
        ("seed:1", "a space after the colon"),
        ("seed: !!python/object/apply:os.getpid []", "line 1"),
        ("seed: " + "[" * 5000, "limit of 20 levels"),
        ("a: &a [*a]", "aliases expanded"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "aliases expanded"),
        (f"description: &a {'x' * 340_000}\nlabels: [{'*a, ' * 49_000}]", "limit of 10,000 characters"),
        (f"description: &a {'x,' * 4_000}\nlabels: [{'*a, ' * 49_000}]", "1 MB, aliases expanded"),
        (f"a: &a [{'x' * 9_000}]\nb: &b [{'*a, ' * 50}]\n? [*b, *b, *b]\n: 1", "1 MB, aliases expanded"),
        ("#" * 2_000_000, "limit of 1 MB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_names_the_file_the_key_and_the_remedy(tmp_path, text, words):
    with pytest.raises(UserError) as raised:
        load(tmp_path, text)
    assert "mine.yaml" in str(raised.value)
    assert words in str(raised.value)


def test_two_versions_cannot_extend_each_other(tmp_path):
    load(tmp_path, "seed: 1", "other")
    load(tmp_path, "extends: other")
    with pytest.raises(UserError, match="other → mine → other"):
        load(tmp_path, "extends: mine", "other")


def test_extends_merges_mappings_and_replaces_lists_and_chunks(tmp_path):
    mine = load(tmp_path, "extends: V0.100\nselection: {per_class: 5, classes: [sett]}\nchunks: {x: {per_class: 1}}")
    assert (mine.selection.per_class, mine.selection.max_per_tile, mine.selection.classes) == (5, 5, ["sett"])
    assert list(mine.chunks) == ["x"]


def test_a_users_file_wins_over_the_packaged_one_and_may_extend_it(tmp_path):
    mine = load(tmp_path, "extends: V0.5\nseed: 3", "V0.5")
    assert (mine.seed, len(mine.chunks)) == (3, 8)


@pytest.mark.parametrize(
    ("typed", "name"),
    {
        "V5": "V0.5",
        "v5x": "V0.5X",
        "V1_0": "V1.0",
        "1.0": "V1.0",
        "V1": "V0.1",
        "V10": "V0.10",
        "0.10": "V0.10",
        "0.100": "V0.100",
        "v200": "V0.200",
        "CITY": "city",
    }.items(),
)
def test_the_originals_spellings_are_understood(tmp_path, typed, name):
    assert Workspace(tmp_path).versions[typed].name == name


def test_own_classes_clean_tags_their_own_way(tmp_path):
    (tmp_path / "surfacevis.yaml").write_text(
        "classes:\n  qualities: [fine, rough]\n  types: {tarmac: [fine, rough], murram: [rough]}\n"
        "  surface_tags: {tarmac: [asphalt], murram: [dirt, gravel]}\n  smoothness_tags: {fine: [good]}\n"
    )
    classes = Workspace(tmp_path).settings.classes
    assert classes.names == ["tarmac/fine", "tarmac/rough", "murram/rough"]
    assert [classes.clean_surface(tag) for tag in (" Dirt; gravel", "dirt;asphalt", "wood")] == ["murram", None, "wood"]


def test_an_emptied_section_is_inherited_and_a_mistake_in_an_extended_file_names_it(tmp_path):
    load(tmp_path, "Tiles: {Count: 5, strategy: Random}\nselection: {total: 9}", "base")
    load(tmp_path, "extends: base\ntiles: {count: 6}", "middle")
    mine = load(tmp_path, "extends: middle\ntiles:\nselection: {total: null}\nmatching: null")
    assert (mine.tiles.count, mine.tiles.strategy, mine.selection.total, mine.matching) == (6, "random", None, None)
    (tmp_path / "configs/base.yaml").write_text("tiles: {cuont: 5}")
    with pytest.raises(UserError, match=r"base\.yaml.*'tiles\.cuont' is not a setting"):
        load(tmp_path, "extends: middle")
