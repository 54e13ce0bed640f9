"""What each system asks of the search and takes from it, and which lines a step trains on."""

from types import SimpleNamespace

import numpy as np
import pytest

from txst.dubbing.config import Base, Decoding, Train
from txst.dubbing.inference.systems import Dubber
from txst.dubbing.languages import Languages
from txst.dubbing.lines import Line, parse_line
from txst.dubbing.model.card import Card
from txst.dubbing.model.spelling import Spelling
from txst.dubbing.training.batches import GROUPED_STEPS, lines_by_step, recut

# The sources have 11 and 12 characters. The first has candidates that fit among its 5 best, the second only past 20.
CANDIDATES = {
    "Go on home now": ["Ve", "Vete a tu hogar", "Vete a tu casa"],
    "Open that door": ["Abre"] * 20 + ["Abre la puerta"],
}


def translated(folder, texts, system, unit="characters", **card):
    """The translations, and the beams and texts of each search."""
    stored = Card(languages=Languages(), base=Base(), decoding=Decoding(), syllable_ratio=1, **card)
    (folder / "dubbing.json").write_text(stored.model_dump_json(exclude_defaults=True))
    (folder / "ft-2tags").mkdir(exist_ok=True)
    Spelling([]).write(folder / "ft-2tags")
    dubber, asked = Dubber(folder), []

    def search(texts, beams, keep, progress):
        asked.extend([(beams, texts)] if texts else [])
        return [CANDIDATES[parse_line(text).source][:keep] for text in texts]

    dubber._translator = lambda _: SimpleNamespace(search=search)
    return dubber.translate([*map(parse_line, texts)], system, stored.fit(unit)), asked


def test_screen_aware_takes_the_likeliest_that_fits_and_widens_only_for_lines_that_miss(tmp_path):
    outputs, asked = translated(tmp_path, CANDIDATES, "screen-aware")
    assert outputs == ["Vete a tu hogar", "Abre la puerta"]
    assert [(beams, len(texts)) for beams, texts in asked] == [(5, 2), (20, 1), (60, 1)]


def test_syll_rescore_takes_the_nearest_and_by_syllables_searches_once(tmp_path):
    assert translated(tmp_path, CANDIDATES, "syll-rescore")[0] == ["Vete a tu casa", "Abre la puerta"]
    assert [beams for beams, _ in translated(tmp_path, CANDIDATES, "syll-rescore", "syllables")[1]] == [20]


@pytest.mark.parametrize(("card", "tag"), [({}, "<OFF>"), ({"has_tags": False}, "<ON>")])
def test_an_off_line_is_not_fitted_and_has_only_a_tag_that_was_trained(tmp_path, card, tag):
    found = translated(tmp_path, ["<OFF>Go on home now"], "screen-aware", **card)
    assert found == (["Ve"], [(5, [f"{tag} Go on home now"])])


def test_grouped_batches_have_like_lengths_and_do_not_depend_on_where_training_starts():
    lines = [Line("a" * length, (True,), target="b" * length) for length in range(1, 101)]
    grouped, resumed, mixed = (lines_by_step(lines, Train(group_by_length=on), 0) for on in (True, True, False))
    batches = [grouped(step) for step in range(2 * GROUPED_STEPS)]
    assert resumed(GROUPED_STEPS + 3) == batches[GROUPED_STEPS + 3]
    assert max(np.ptp([len(line.source) for line in batch]) for batch in batches) < 10
    assert len({line for batch in batches for line in batch}) == len(lines)
    assert mixed(7) == [lines[int(100 * draw)] for draw in np.random.default_rng([0, 7]).random(16)]  # as released


@pytest.mark.parametrize(
    ("pair", "expected"),
    [
        (("We left.", "Salimos."), ("<ON> we left. <OFF> Go home", "salimos. Vete")),
        (("I'm here.", "Estoy aquí."), ("<ON> I'm here. <OFF> Go home", "estoy aquí. Vete")),
        (("Tom left.", "Tom salió."), ("<ON> Tom left. <OFF> Go home", "Tom salió. Vete")),
    ],
)
def test_recutting_changes_both_sides_alike_and_keeps_names_and_labels(pair, expected):
    line, other = Line(pair[0], (True,), target=pair[1]), Line("Go home.", (False,), target="Vete.")
    changed = recut(line, other, 1, np.random.default_rng(0))
    assert (changed.with_span_tags, changed.target) == expected
    assert recut(line, other, 0, np.random.default_rng(0)) == line
