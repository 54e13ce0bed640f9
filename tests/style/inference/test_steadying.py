"""Strokes that follow the scene. The painter here adds strokes that are fixed to the screen, as the network's are."""

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data

from tests.support import picture
from txst.style.inference import steadying
from txst.style.inference.controls import Controls, Layer

SIZE = (160, 120)
SCENE = cv2.resize(data.coffee(), (300, 200), interpolation=cv2.INTER_AREA) // 2 + 64
STROKES = np.int16(60 * cv2.GaussianBlur(np.random.default_rng(0).standard_normal((120, 160)), (0, 0), 1))[..., None]


def moved(pixels, across, down=0.0):
    return cv2.warpAffine(pixels, np.array([[1, 0, -across], [0, 1, -down]]), SIZE, flags=cv2.INTER_LANCZOS4)


def alone(photo):
    return np.uint8((photo + STROKES).clip(0, 255))


def steady(photos, **options):
    steadier = steadying.Steadier(Controls([Layer(np.zeros(1))], **options))
    return [np.asarray(steadier.picture(Image.fromarray(each), [Image.fromarray(alone(each))])) for each in photos]


def difference(first, second):
    return cv2.absdiff(first, second).mean()


@pytest.mark.parametrize("step", [(0.3, 0), (1.3, 0.4)])
def test_on_a_pan_strokes_follow_the_scene_and_stay_as_fine(step):
    photos = [moved(SCENE, step[0] * place, step[1] * place) for place in range(40)]
    ours, theirs = steady(photos), list(map(alone, photos))
    flicker = [
        np.mean([difference(moved(frames[at - 1], *step)[:-6, :-6], frames[at][:-6, :-6]) for at in range(1, 40)])
        for frames in (ours, theirs)
    ]
    assert flicker[0] < 0.4 * flicker[1]
    for order in ((1, 0), (0, 1)):  # streaks in the part that came into view would have detail in one direction only
        details = [cv2.Sobel(frames[-1][:, -40:], cv2.CV_32F, *order).std() for frames in (ours, theirs)]
        assert details[0] == pytest.approx(details[1], rel=0.1)


def test_a_still_scene_keeps_its_strokes_while_a_thing_carries_its_own_across():
    thing, photos = np.asarray(picture(3, (40, 40))), [moved(SCENE, 0) for _ in range(12)]
    for place, photo in enumerate(photos):
        photo[70:110, 10 + 3 * place : 50 + 3 * place] = thing
    first, *_, last = steady(photos)
    assert difference(last[:45], first[:45]) < 1
    assert difference(last[80:100, 53:73], first[80:100, 20:40]) < 0.4 * difference(
        last[80:100, 53:73], alone(photos[-1])[80:100, 53:73]
    )
    assert difference(*(cv2.blur(each, (7, 7))[70:110, 10:40] for each in (last, alone(photos[-1])))) < 5


def test_a_cut_and_a_new_size_start_afresh():
    other = np.asarray(picture(1, SIZE))
    assert np.array_equal(steady([moved(SCENE, 0), moved(SCENE, 2), other])[-1], alone(other))
    steadier = steadying.Steadier(Controls([Layer(np.zeros(1))]))
    for size in ((1, 1), (1, 1), (900, 3), (900, 3), (5, 700), (5, 700)):
        assert steadier.picture(picture(1, size), [picture(2, size)]).tobytes() == picture(2, size).tobytes()


def test_a_slow_fade_is_followed_at_every_frame():
    photos = [moved(SCENE, 0) - np.uint8(2 * place) for place in range(12)]
    assert [frame.mean() for frame in steady(photos)] == pytest.approx([alone(each).mean() for each in photos], abs=1)


def test_a_spared_face_is_carried_through_a_missed_search_and_a_new_one_fades_in(monkeypatch):
    searches = iter([[], [steadying.Face(100 - 15, 60, 50)], []])
    monkeypatch.setattr(steadying, "find_faces", lambda _: next(searches))
    photos = [moved(SCENE, place) for place in range(36)]
    changes = [
        cv2.absdiff(*pair).sum(axis=2) for pair in zip(steady(photos, spare_faces=True), steady(photos), strict=True)
    ]
    amounts = np.array([change.sum() for change in changes]) / changes[-1].sum()
    assert not amounts[:15].any() and np.abs(np.diff(amounts)).max() < 0.25 and amounts[23:].min() > 0.8
    assert np.average(range(160), weights=changes[-1].sum(axis=0)) == pytest.approx(100 - 35, abs=4)
