"""Reading video as a player shows it, and writing it again."""

import sys
from fractions import Fraction

import av
import numpy as np
import pytest

from tests.media.clips import sound_packets, write_clip
from txst import UserError
from txst.media.encoding import write_video
from txst.media.video import Video, looks_like_video

RED = (200, 30, 40)
CORNER = np.zeros((48, 64, 3), np.uint8)
CORNER[:16, :16] = RED
NOISE = list(np.random.default_rng(0).integers(256, size=(50, 48, 64, 3), dtype=np.uint8))


def rewritten(source, name):
    write_video((video := Video(source)).frames(), video, source.with_name(name))
    return Video(source.with_name(name))


@pytest.mark.parametrize("name", ["b.mp4", "b.mov", "b.mkv", "b.webm"])
def test_a_variable_rate_and_every_sound_track_are_kept_and_the_location_is_not(tmp_path, name):
    times, place = [0, 33, 50, 200, 217, 360], {"location": "+48.8577+002.2950/"}
    source = write_clip(tmp_path / "a.mkv", [CORNER] * 6, times, sounds=["libopus", "pcm_s16le"], metadata=place)
    video = rewritten(source, name)
    assert [frame.time for frame in video.frames()] == pytest.approx(np.divide(times, 1000), abs=0.001)
    assert video.duration == pytest.approx(0.4, abs=0.03) and b"48.857" not in video.path.read_bytes()
    assert np.abs(next(video.frames()).pixels[4, 4] - np.array(RED)).max() <= 4
    with av.open(video.path) as container:
        assert [track.language for track in container.streams.audio] == ["eng", "spa"]
        assert (container.streams.video[0].colorspace, container.streams.video[0].color_range) == (1, 1)
    samples = np.concatenate([block.samples for block in video.sound(8000)])
    assert len(samples) == pytest.approx(3200, abs=200) and samples.std() == pytest.approx(0.3, abs=0.1)
    assert (sound_packets(video.path) == sound_packets(source)) == (name != "b.mov")


@pytest.mark.parametrize(
    ("name", "codec", "sound"), [("a.ts", "libx264", "aac"), ("a.avi", "mpeg4", "mp3"), ("a.mpg", "mpeg2video", "mp2")]
)
def test_older_containers_keep_their_frames_in_step_with_their_sound(tmp_path, name, codec, sound):
    source = Video(write_clip(tmp_path / name, [CORNER] * 10, sounds=[sound], codec=codec))
    video = rewritten(source.path, "b.mp4")
    before, after = ([frame.time - next(each.sound()).time for frame in each.frames()] for each in (source, video))
    assert len(after) == 10 and after == pytest.approx(before, abs=0.025)
    assert next(video.frames()).time < 0.05 and looks_like_video(source.path.read_bytes())


def test_two_joined_recordings_play_one_after_the_other(tmp_path):
    part = write_clip(tmp_path / "part.ts", NOISE, sounds=["aac"]).read_bytes()
    (tmp_path / "a.ts").write_bytes(2 * part)
    video = rewritten(tmp_path / "a.ts", "b.mp4")
    assert [frame.time for frame in video.frames()] == pytest.approx(0.04 * np.arange(100), abs=0.15)
    assert next(block.time for block in video.sound() if block.time > 1) == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(("aspect", "lit_columns"), [(Fraction(1), 36), (Fraction(16, 9), 64)])
def test_a_picture_that_changes_its_shape_on_the_way_is_not_stretched(tmp_path, aspect, lit_columns):
    wide = write_clip(tmp_path / "wide.ts", [np.full((48, 64, 3), 200, np.uint8)] * 10)
    tall = write_clip(tmp_path / "tall.ts", [np.full((64, 48, 3), 200, np.uint8)] * 10, sample_aspect_ratio=aspect)
    (tmp_path / "a.ts").write_bytes(wide.read_bytes() + tall.read_bytes())
    widths = [np.count_nonzero(frame.pixels[24, :, 0]) for frame in Video(tmp_path / "a.ts").frames()]
    assert widths == [64] * 10 + [lit_columns] * 10


@pytest.mark.parametrize("turn", [(90,), (180,), (-90,), (0, True), (90, True)])
def test_a_phones_turned_or_mirrored_clip_stays_upright(tmp_path, turn):
    upright = np.rot90(CORNER, turn[0] // 90)[:, :: -1 if turn[1:] else 1]
    video = rewritten(write_clip(tmp_path / "a.mp4", [CORNER], turn=turn), "b.mp4")
    assert np.abs(next(video.frames()).pixels - upright.astype(int)).mean() < 2


@pytest.mark.parametrize(("name", "width", "aspect"), [("b.mp4", 45, 2), ("b.mkv", 45, 2), ("b.webm", 90, 1)])
def test_an_odd_size_and_wide_pixels_are_kept(tmp_path, name, width, aspect):
    settings = {"pix_fmt": "yuv444p", "sample_aspect_ratio": Fraction(2)}
    video = rewritten(write_clip(tmp_path / "a.mp4", [CORNER[:33, :45].copy()], **settings), name)
    assert (video.size, video.pixel_aspect) == ((width, 33), aspect)
    assert next(video.frames(long_side=30)).pixels.shape == (11, 30, 3)


@pytest.mark.parametrize(
    ("yuv", "width", "tags", "rgb"),
    [
        ((63, 102, 240), 64, {"colorspace": 1}, (255, 0, 0)),
        ((81, 90, 240), 64, {"colorspace": 2}, (255, 0, 0)),  # untagged and small, so BT.601
        ((63, 102, 240), 1280, {"colorspace": 2}, (255, 0, 0)),
        ((30, 128, 128), 64, {"colorspace": 1, "color_range": 2}, (30, 30, 30)),
        # The grey card and the white of ITU-R BT.2408, in HLG and in PQ.
        ((99, 128, 128), 64, {"colorspace": 9, "color_primaries": 9, "color_trc": 18}, (100, 100, 100)),
        ((143, 128, 128), 64, {"colorspace": 9, "color_primaries": 9, "color_trc": 16}, (240, 240, 240)),
    ],
)
def test_colours_are_read_by_their_tags(tmp_path, yuv, width, tags, rgb):
    path = write_clip(tmp_path / "a.mp4", [np.full((16, width, 3), yuv, np.uint8)], pix_fmt="yuv444p", **tags)
    assert next(Video(path).frames()).pixels[8, 8].tolist() == pytest.approx(rgb, abs=3)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_clip_that_is_cut_short_is_refused_and_leaves_no_file(tmp_path, name):
    whole = write_clip(tmp_path / name, NOISE).read_bytes()
    (tmp_path / name).write_bytes(whole[: len(whole) // 2])
    with pytest.raises(UserError, match=r"(cut short|damaged).*ffmpeg -i"):
        rewritten(tmp_path / name, "b.mp4")
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize(
    "text", ["notes", "ffconcat version 1.0\nfile real.ts\n", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nreal.ts\n"]
)
def test_neither_a_text_nor_a_playlist_is_a_video(tmp_path, text):
    write_clip(tmp_path / "real.ts", NOISE[:5])
    (tmp_path / "a.mp4").write_text(text)
    with pytest.raises(UserError, match="is not a video"):
        Video(tmp_path / "a.mp4")


def test_sound_alone_a_silent_film_and_a_missing_library_are_told(tmp_path, monkeypatch):
    silent = Video(write_clip(tmp_path / "silent.mp4", [CORNER]))
    assert not silent.has_sound and not list(silent.sound())
    with (
        av.open(tmp_path / "song.mp4", "w") as song,
        av.open(write_clip(tmp_path / "a.mp4", [CORNER], sounds=["aac"])) as clip,
    ):
        track = song.add_stream("aac", 48_000)
        song.mux([packet for frame in clip.decode(audio=0) for packet in track.encode(frame)])
    with pytest.raises(UserError, match="holds only sound"):
        Video(tmp_path / "song.mp4")
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(UserError, match=r"pip install 'txst\[video\]'"):
        Video(silent.path)
