"""Video, animations and pages through `txst stylize`."""

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageSequence

from tests.media.clips import sound_packets, write_clip
from tests.support import ROOT, picture
from txst.media.video import Video
from txst.style import animations
from txst.style.images import read_provenance

PHOTOS = [picture(1, (80, 48)).crop((3 * place, 0, 64 + 3 * place, 48)) for place in range(3)]
DURATIONS = [40, 250, 70]


def frames_in(path):
    with Image.open(path) as image:
        frames = [(frame.convert("RGBA"), frame.info.get("duration")) for frame in ImageSequence.Iterator(image)]
        return [np.asarray(frame) for frame, _ in frames], [duration for _, duration in frames], image.info.get("loop")


def save(path, frames=PHOTOS, **options):
    first, *rest = (frame.copy() if frame in PHOTOS else frame for frame in frames)  # saving leaves settings on them
    first.save(path, append_images=rest, **{"duration": DURATIONS} | options)
    return path


def test_a_video_is_painted_through_a_mask_with_its_sound(stylize, tmp_path):
    source = write_clip(tmp_path / "clip.mp4", list(map(np.asarray, PHOTOS)), [0, 40, 290], sounds=["aac"])
    Image.fromarray(np.uint8([[255] * 32 + [0] * 32] * 48)).save("mask.png")
    stylize(source, "-o", target := tmp_path / "out.mp4", "--mask", "mask.png")
    for before, after in zip(Video(source).frames(), Video(target).frames(), strict=True):
        change = np.abs(after.pixels - before.pixels.astype(int))
        assert after.time == before.time and change[:, 36:].mean() < 5 < change[:, :28].mean()
    assert sound_packets(target) == sound_packets(source)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".webm"])
def test_a_last_frame_that_is_held_keeps_its_time(stylize, tmp_path, suffix):
    stylize(save(tmp_path / "clip.gif", duration=[40, 40, 2000]), "-o", once := tmp_path / f"once{suffix}")
    stylize(once, "-o", twice := tmp_path / f"twice{suffix}")
    assert [Video(path).duration for path in (once, twice)] == pytest.approx([2.08, 2.08])


@pytest.mark.parametrize("name", ["out.mp4", "out.webm", "out.gif", "out.png"])
def test_only_txsts_own_clip_is_replaced_unasked(stylize, tmp_path, name):
    source, target = save(tmp_path / "clip.gif"), tmp_path / name
    if target.suffix in (".gif", ".png"):
        save(target)
    else:
        write_clip(target, [np.asarray(PHOTOS[0])], codec="libvpx-vp9")
    stylize(source, "-o", target, fails="did not write")
    stylize(source, "-o", target, "--overwrite")
    red = target.read_bytes()
    stylize(source, "-o", target, style="Blue")
    assert target.read_bytes() != red and read_provenance(target).version is None


def test_no_frame_of_a_gif_in_a_folder_is_dropped(stylize, tmp_path):
    stylize(folder := ROOT / "tests/cases/frames-dropped-silently", "-o", "out")
    before, after = frames_in(folder / "clip.gif"), frames_in(tmp_path / "out/clip.gif")
    assert after[1:] == before[1:] and len(after[0]) > 1
    assert all(np.abs(ours - theirs.astype(int)).mean() > 5 for ours, theirs in zip(after[0], before[0], strict=True))


@pytest.mark.parametrize(
    ("source", "loop", "target", "kept"),
    [
        ("a.gif", None, "b.gif", None),
        ("a.gif", 2, "b.webp", 3),  # a GIF counts its repeats, and the others all plays
        ("a.webp", 0, "b.gif", 0),
        ("a.webp", 2, "b.png", 2),
        ("a.png", 1, "b.gif", None),
        ("a.avif", 0, "b.avif", None),
    ],
)
def test_an_animation_keeps_its_timing_loops_and_transparency(stylize, tmp_path, source, loop, target, kept):
    frames, holes = [photo.convert("RGBA") for photo in PHOTOS], np.zeros((3, 48, 64), bool)
    for place, frame in enumerate(frames):
        frame.paste((0, 0, 0, 0), (16 * place, 0, 16 * place + 16, 16))
        holes[place, :16, 16 * place : 16 * place + 16] = True
    options = ({"disposal": 2} if source == "a.gif" else {}) | ({} if loop is None else {"loop": loop})
    stylize(save(tmp_path / source, frames, **options), "-o", target)
    painted, *timing = frames_in(tmp_path / target)
    assert timing == [DURATIONS, kept] and np.array_equal(np.stack(painted)[..., 3] < 128, holes)


def test_a_tiffs_pages_are_each_painted_alone_and_its_preview_is_no_page(stylize, tmp_path):
    pages, preview = [PHOTOS[0], PHOTOS[1], picture(2, (40, 56)).convert("L")], PHOTOS[0].reduce(2)
    preview.encoderinfo = {"tiffinfo": {ExifTags.Base.NewSubfileType: 1}}
    stylize(save(tmp_path / "scan.tif", [*pages, preview]), "-o", "all.tif")
    for page, painted in zip(pages, frames_in("all.tif")[0], strict=True):
        page.save("page.png")
        stylize("page.png", "-o", "one.png")
        assert np.array_equal(painted, frames_in("one.png")[0][0])
    for name in ("previewed.tif", "stereo.mpo"):
        with Image.open(save(tmp_path / name, [PHOTOS[0].copy(), preview])) as image:
            assert image.n_frames == 2 and not animations.has_frames(image)


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        ("a.gif", "b.jpg", "3 frames, which that format cannot hold"),
        ("a.tif", "b.png", "3 pages, which only a TIFF can hold"),
        ("a.webp", "b.mp4", "Only a video or a GIF"),
        ("a.gif", "b.avi", "End the name in .mp4"),
        ("cut.gif", "b.gif", "truncated or damaged"),
        ("long.gif", "b.gif", "the limit is 0.01"),
    ],
)
def test_what_cannot_be_kept_whole_is_refused(stylize, tmp_path, monkeypatch, source, target, cause):
    whole = save(tmp_path / source, PHOTOS + PHOTOS[: source == "long.gif"], duration=40).read_bytes()
    (tmp_path / source).write_bytes(whole[:-500] if source == "cut.gif" else whole)
    monkeypatch.setattr(animations, "MAX_PIXELS", 10_000)
    stylize(source, "-o", target, fails=cause)
    assert [path.name for path in tmp_path.iterdir()] == [source]
