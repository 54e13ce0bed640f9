"""Scores and pages, by the real judges. A painter that only tints stands in for a model that takes free text."""

import json
from dataclasses import replace
from html import escape
from types import SimpleNamespace

import numpy as np
import open_clip
import pytest
import torch
from PIL import Image, ImageColor, ImageOps, ImageStat

from tests.style.models import tiny, training_for
from tests.support import ROOT, edit_settings, params, picture, write_pictures
from txst import UserError
from txst.ops.workspace.yaml_files import check, load
from txst.style.config import Params
from txst.style.curation.dataset import Dataset, Split
from txst.style.evaluation import forecast, metrics, report
from txst.style.evaluation.comparison import Comparison
from txst.style.evaluation.evaluator import Evaluator
from txst.style.evaluation.forecast import outlook
from txst.style.evaluation.judge import Judge
from txst.style.evaluation.paintings import TEAM_FOLDER, choose_paintings, read_paintings, write_paintings
from txst.style.evaluation.prompt_gate import KEYS
from txst.style.evaluation.recognition import PromptSet, recognised
from txst.style.inference.plain import PlainEngine
from txst.style.inference.stylizer import Stylizer
from txst.support.progress import no_progress
from txst.trainer.hardware import Hardware
from txst.trainer.loop import Callbacks
from txst.versions.verdicts import Verdict

CLIP = ["ViT-B-32-quickgelu", "openai"]
MARKUP = "green <b>&amp; <!-- prompts -->"
PROMPTS = ["red paint", "blue paint", MARKUP]
PAINTINGS = PromptSet(["warm", "cold"], [picture(70, tint=(255, 120, 0)), picture(71, tint=(0, 120, 255))])


class Tinter:
    """Washes a photo in the colour that the prompt names or has."""

    def __init__(self, dataset, *, listens=True, takes_free_text=True):
        self.listens, styles = listens, tuple(dataset.styles)
        self.info = SimpleNamespace(
            styles=styles,
            takes_free_text=takes_free_text,
            embedding=lambda place: ImageColor.getrgb(styles[place].name),
        )

    def embed(self, style=None, style_image=None):
        colour = ImageColor.getrgb(style.split()[0]) if style else tuple(map(int, ImageStat.Stat(style_image).mean))
        return colour if self.listens else (90, 90, 90)

    def paint(self, photo, embedding, seed):
        return Image.blend(photo, Image.new("RGB", photo.size, embedding), 0.7)


@pytest.fixture(scope="module")
def judge(dataset, tmp_path_factory):
    settings = tiny(judge__max_per_style=2)
    return Judge.fit(dataset, settings.judge, Hardware.choose(settings.runtime), tmp_path_factory.mktemp("judge") / "m")


@pytest.fixture(scope="module")
def settings():
    return tiny(
        evaluate__clip=CLIP, evaluate__prompts=PROMPTS, evaluate__prompt_photos=1, gate__min_text_recognition=0.5
    )


@pytest.fixture(scope="module")
def evaluator(judge, dataset, settings):
    return Evaluator(judge, dataset.photos.train, settings.evaluate, PAINTINGS)


def evaluate(trained, dataset, evaluator, **others):
    plain = PlainEngine(trained.painter)
    scores = metrics.score(stylizer := Stylizer(plain), plain, evaluator, dataset, trained.critic.spread, no_progress)
    scores.unseen |= others
    summary = json.loads(json.dumps(metrics.summarise(scores, evaluator, 0)))
    return (
        scores,
        summary,
        report.evaluation_page(summary, report.Grid.paint(stylizer, evaluator, scores), scores, evaluator, {}),
    )


def test_what_all_prompts_share_is_not_recognition():
    bias = np.random.default_rng(0).normal(size=(1, 3, 5)).astype(np.float32).repeat(5, 0)
    assert recognised(bias) == pytest.approx(np.full((5, 3), 1 / 5))
    assert recognised(bias + 0.01 * np.eye(5)[:, None]).all()
    assert not recognised(bias + 0.01 * np.roll(np.eye(5), 1, 0)[:, None]).any()
    # Two prompts that give the same picture share a point, and neither gets it for coming first.
    twins = np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1.0]])[:, None]
    assert recognised(twins)[:, 0].tolist() == [0.5, 0.5, 1]


def test_clip_scores_are_openais_on_the_whole_picture_against_the_name(trained, dataset, evaluator):
    scores, summary, page = evaluate(trained, dataset, evaluator)
    (red,) = evaluator.paint(Stylizer(PlainEngine(trained.painter)), 0, [0])
    clip, _, preprocess = open_clip.create_model_and_transforms(*CLIP)
    with torch.no_grad():
        seen = torch.stack([preprocess(image) for image in (red, evaluator.photos[0])])
        painted, photo = clip.eval().encode_image(seen, normalize=True)
        name = clip.encode_text(open_clip.tokenize(["Red"]), normalize=True)[0]
    ours = scores.model["Red"][0][1]
    assert ours["clip_content"] == pytest.approx(float(painted @ photo), abs=0.01)
    assert ours["clip_style"] == pytest.approx(float(painted @ name), abs=0.01)
    assert summary["clip"] == {"space": "reference", "model": "ViT-B-32-quickgelu openai"}
    assert "taken by ViT-B-32-quickgelu openai" in page
    assert "unseen_paintings" in summary
    assert "free_prompts" not in summary


def test_a_model_without_free_text_loads_no_text_judge(dataset, judge):
    settings = tiny(evaluate__prompts=PROMPTS, evaluate__text_judge=["ViT-B-16", "no-such-file"]).evaluate
    evaluator = Evaluator(judge, dataset.photos.train, settings)
    assert evaluator.paint_sets(Tinter(dataset, takes_free_text=False), KEYS) == {}
    with pytest.raises(UserError, match=r"evaluate\.text_judge"):
        evaluator.paint_sets(Tinter(dataset), KEYS)


def test_a_released_workspace_keeps_its_scores_and_none_is_called_clip(trained, dataset, judge):
    content = {"format": 1, "pipeline": "retrain", "evaluate": {"photos": 2, "max_pictures": 480, "side": 64}}
    evaluator = Evaluator(judge, dataset.photos.train, check(Params, content, "params.yaml").evaluate)
    _, summary, page = evaluate(trained, dataset, evaluator)
    assert {"clip_content", "clip_style", "clip_style_image", "clip_f1", "deception_by_image"} <= summary.keys()
    assert summary["clip"]["space"] == "fitted"
    assert summary["clip_style"] > summary["unchanged_photo"]["clip_style"]
    assert "Prompt-space style" in page
    assert " CLIP " not in page and ">CLIP" not in page


def test_the_report_shows_free_prompts_as_text_with_their_scores(trained, dataset, evaluator, open_page, tmp_path):
    _, summary, html = evaluate(trained, dataset, evaluator, **evaluator.paint_sets(Tinter(dataset), KEYS))
    assert [summary[key]["recognised"] for key in ("free_prompts", "unseen_paintings")] == [1, 1]
    assert [prompt["prompt"] for prompt in summary["free_prompts"]["prompts"]] == PROMPTS
    assert 0 < summary["free_prompts"]["content"] < 1
    texts, paintings = (html.split(f'id="{key}"')[1].split("</table>")[0] for key in KEYS.values())
    assert f"<th>{escape(MARKUP)}<br>" in texts
    assert MARKUP not in html
    assert (texts.count("<img"), paintings.count("<img")) == (1 + 2 * 3, 1 + 2 + 2 * 2)
    (tmp_path / "report.html").write_text(html, encoding="utf-8")
    (page := open_page(tmp_path / "report.html")).set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("[...document.querySelectorAll('.grid th')].every(th => th.scrollWidth <= th.clientWidth)")


def test_every_other_photo_is_painted_large_and_a_tint_is_no_brushwork(dataset, judge):
    class Watched(Tinter):
        def paint(self, photo, embedding, seed):
            sides.append(photo.width)
            return super().paint(photo, embedding, seed)

    sides, settings = [], tiny(evaluate__photos=4, evaluate__large_side=200).evaluate
    candidate = Evaluator(judge, dataset.photos.train, settings).candidate(Watched(dataset))
    red, blue = (candidate.score(style, [0, 1, 2, 3]) for style in ("Red", "Blue"))
    assert sides == [64, 200] * 4
    assert [judgement.is_large for judgement in red] == [False, True, False, True]
    pairs = list(zip(red, blue, strict=True))
    assert all(one.answer != other.answer for one, other in pairs)
    # In grey the two differ only by rounding, which can still tip a close call.
    assert sum(one.answer_in_grey == other.answer_in_grey is not None for one, other in pairs) >= 2


def test_a_forecast_names_the_floor_that_a_run_is_heading_under():
    rules = params("open").gate
    rising = {"deception": 0.2, "content": 0.5, "texture_content": 0.35}
    assert outlook(rising, rules, 0.25) == "deception 0.20, content 0.50, texture content 0.35. On course."
    assert outlook(rising, rules, 0.75).endswith("Heading for a refusal by gate.min_deception (0.3).")
    assert outlook(rising | {"texture_content": 0.27}, rules, 0.25).endswith("by gate.min_texture_content (0.3).")
    assert outlook(rising, rules, 0.25, forecast.FADING).endswith("by gate.min_content (0.4).")
    assert outlook(rising | {"deception": 0.3}, rules, 0.75, forecast.FADING).endswith("On course.")


def test_a_forecast_changes_no_weight(dataset, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(forecast, "FEWEST_STEPS", 4)
    settings, weights = tiny(stage2__steps=4, judge__max_per_style=2, gate__min_content=1), []
    for is_watched in (False, True):
        torch.manual_seed(0)
        training = training_for(dataset, settings)
        watched = forecast.Forecast(training.painter, dataset, settings, tmp_path / "judged").after(no_progress)
        training.run(Callbacks(watched if is_watched else no_progress))
        weights.append(training.painter.state_dict())
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    assert capsys.readouterr().out.count("Heading for a refusal by gate.min_content (1).") == 3


def test_the_gate_refuses_a_model_that_ignores_its_prompts(dataset, evaluator, settings, tmp_path):
    models = {1: Tinter(dataset), 2: Tinter(dataset, listens=False), 3: Tinter(dataset, takes_free_text=False)}
    comparison = Comparison(tmp_path, settings, None)
    comparison.evaluator, comparison.models, comparison.load = evaluator, models, lambda version: models[version.number]
    champion, deaf, closed = (SimpleNamespace(number=number) for number in models)

    assert "takes no free text" in comparison.decide(closed, champion).reasons[0]
    decision = comparison.decide(deaf, champion)
    assert not decision.passed
    assert "0.33 are recognised; chance is 0.33" in decision.reasons[0]
    assert decision.scores["painting_recognised"] == 0.5
    verdict = Verdict(version=2, champion=1, outcome="rejected", reasons=[], per_class=decision.per_class)
    page = comparison.added_to("<!-- verdict -->", verdict)
    assert f"{escape(MARKUP)}<br><small>1.00 → 0.33" in page


def test_paintings_are_held_out_ones_until_a_team_gives_its_own(dataset, tmp_path):
    held_out = choose_paintings(tmp_path, dataset, 8)
    expected = {style.name: split.test[0].image() for style, split in dataset.styles.items()}
    assert dict(zip(held_out.titles, held_out.paintings, strict=True)) == expected
    assert choose_paintings(tmp_path, Dataset(dataset.photos, dict([*dataset.styles.items()][:1])), 8) is None

    write_pictures(tmp_path / TEAM_FOLDER, [1])
    with pytest.raises(UserError, match="Add another"):
        choose_paintings(tmp_path, dataset, 8)
    write_pictures(tmp_path / TEAM_FOLDER / "Miró", [1, 2])
    write_paintings(choose_paintings(tmp_path, dataset, 2), tmp_path / "build")
    assert read_paintings(tmp_path / "build").titles == ["1", "Miró/1", "Miró/2"]
    write_paintings(choose_paintings(tmp_path, dataset, 0), tmp_path / "build")
    assert read_paintings(tmp_path / "build") is None

    ImageOps.fit(picture(3), (900, 100)).save(tmp_path / TEAM_FOLDER / "frieze.png")
    with pytest.raises(UserError, match=r"frieze\.png is over 8 times"):
        choose_paintings(tmp_path, dataset, 8)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"evaluate__prompts": ["a blueprint"]}, "at least 2"),
        ({"evaluate__paintings": 1}, "at least 2"),
        ({"evaluate__prompts": ["a blueprint", "A  Blueprint"]}, "twice"),
        ({"evaluate__prompts": ["a blueprint", " "]}, r"evaluate\.prompts\.1"),
        ({"evaluate__text_judge": None}, "needs a text_judge"),
        (
            {"evaluate__text_judge": ["ViT-B-32", "openai"], "clip__name": CLIP[0], "clip__pretrained": CLIP[1]},
            "losses",
        ),
    ],
)
def test_settings_that_could_not_give_a_fair_score_are_refused(overrides, message):
    with pytest.raises(UserError, match=message):
        params(**overrides)


def test_the_list_of_prompts_can_be_replaced_in_params_yaml(tmp_path):
    """ruamel writes broken YAML if it replaces a block list whose key has a comment beside it."""
    for prompts in ([], PROMPTS):
        (path := tmp_path / "params.yaml").write_bytes((ROOT / "params.yaml").read_bytes())
        edit_settings(path, {"evaluate.prompts": prompts})
        assert load(Params, path).evaluate.prompts == tuple(prompts)


def test_the_judge_reads_no_image_that_its_cache_has(dataset, settings, tmp_path):
    def unread(split):
        return Split(*([replace(sample, open_shard=None) for sample in part] for part in (split.train, split.test)))

    hardware, cache = Hardware.choose(settings.runtime), tmp_path / "judged.safetensors"
    few = settings.judge.model_copy(update={"max_per_style": 2})
    first = Judge.fit(dataset, few, hardware, cache)
    absent = Dataset(unread(dataset.photos), {style: unread(split) for style, split in dataset.styles.items()})
    assert np.array_equal(Judge.fit(absent, few, hardware, cache).probe["weight"], first.probe["weight"])
