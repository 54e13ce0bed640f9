"""The review's ranking on real paintings, and its page in a real browser."""

import json
import shlex
import shutil

import numpy as np
from PIL import Image, ImageOps
from typer.testing import CliRunner

from tests.support import real_data
from txst.cli import app
from txst.style.review.ranking import Picture
from txst.style.review.suspects import style_signs
from txst.support.pages import render


def test_bad_files_in_a_delivery_come_first(workspace, tmp_path, monkeypatch):
    gallery, delivery = real_data("gallery"), tmp_path / "delivery"
    for artist, folder in (("Katsushika_Hokusai", tmp_path / "earlier"), ("Claude_Monet", delivery)):
        folder.mkdir()
        for path in (paths := sorted((gallery / artist).iterdir()))[:14]:
            shutil.copy(path, folder)
    shutil.copy(sorted((gallery / "Katsushika_Hokusai").iterdir())[20], delivery / "misfiled.jpg")
    shutil.copy(min((real_data("coco") / "images").rglob("*.jpg")), delivery / "photograph.jpg")
    Image.open(paths[3]).convert("RGB").resize((200, 200)).save(delivery / "duplicate.png")
    ImageOps.expand(Image.open(paths[20]).convert("RGB"), 30, (120, 85, 30)).save(delivery / "frame.jpg")
    monkeypatch.chdir(workspace.root)

    def add(source, style):
        CliRunner().invoke(app, ["data", "add", "artists", str(source), "--style", style], catch_exceptions=False)

    def review():
        ranked = json.loads(CliRunner().invoke(app, ["data", "review", "--json"], catch_exceptions=False).stdout)
        return {picture["file"].rpartition("/")[2]: picture for picture in ranked}

    add(tmp_path / "earlier", "Hokusai")
    add(delivery, "Monet")
    new = {name: picture for name, picture in review().items() if picture["is_new"]}
    bad = {"misfiled.jpg", "photograph.jpg", "duplicate.png", "frame.jpg"}
    assert (len(new), set(list(new)[:4])) == (18, bad)
    assert "more like Hokusai" in new["misfiled.jpg"]["reasons"]
    for name in ("photograph.jpg", "duplicate.png", "frame.jpg"):
        assert name.partition(".")[0] in new[name]["signs"]

    (late := tmp_path / "late").mkdir()
    shutil.copy(sorted((gallery / "Piet_Mondrian").iterdir())[3], late / "stranger.jpg")
    add(late, "Monet")
    delivered = [name for name in review() if name in {*new, "stranger.jpg"}]
    assert (len(delivered), set(delivered[:5])) == (19, {*bad, "stranger.jpg"})


def test_swapped_labels_rank_first_and_a_tiny_style_blames_nobody():
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(6), [30, 30, 30, 30, 30, 1])
    features = rng.normal(size=(6, 64))[labels] + rng.normal(size=(len(labels), 64))
    labels[[0, 40, 80]] = 4
    other, _ = style_signs(features, [f"style {label}" for label in labels], np.ones(len(labels), bool))
    assert np.flatnonzero(other.scores >= 1).tolist() == [0, 40, 80] and other.reason(40) == "more like style 1"


def test_a_work_by_an_artist_whom_the_collection_lacks_is_a_suspect_though_its_style_is_varied():
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(6), 14)
    centres = rng.normal(size=(6, 512))
    features = centres[labels] + 2 * rng.normal(size=(len(labels), 512))
    features[0] = centres.mean(0) + 1.8 * rng.normal(size=512) - 0.05 * centres[0]
    _, unlike = style_signs(features, [f"style {label}" for label in labels], np.ones(len(labels), bool))
    assert np.flatnonzero(unlike.scores >= 1).tolist() == [0]


def test_the_page_builds_only_what_is_in_view_and_its_command_keeps_names_as_text(browser, tmp_path):
    odd = "artists/a/</script><b>it's $(x).jpg"
    files = [odd, *(f"artists/a/{number}.jpg" for number in range(9_999))]
    pictures = [Picture(file, "k", f"<i>{n % 50}", n > 9_000, 0, [], [], None, None) for n, file in enumerate(files)]
    text = render("style/templates/review.html", kind="artists", pictures=list(map(vars, pictures)), unusable=[])
    (tmp_path / "artists.html").write_text(text)
    (page := browser.new_context(offline=True).new_page()).goto((tmp_path / "artists.html").as_uri())
    assert page.locator(".card").count() == 120 and page.locator(".card i, .card b b").count() == 0
    page.locator(".card input").first.check()
    page.check("#only-new")
    page.select_option("#style", "<i>1")
    assert page.locator(".card").count() == 20
    page.locator(".card").first.click()
    page.select_option("#action", "relabel")
    assert page.input_value("#command") == "" and page.is_disabled("#copy")
    page.reload()
    page.select_option("#action", "relabel")
    page.fill("#value", "O'Keeffe")
    command = ["txst", "data", "relabel", odd, "artists/a/9000.jpg", "--style", "O'Keeffe"]
    assert shlex.split(page.input_value("#command")) == command
