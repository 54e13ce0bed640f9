"""Small videos, written and read by PyAV alone."""

from fractions import Fraction

import av
import numpy as np

MILLISECOND = Fraction(1, 1000)


def write_clip(path, frames, times=None, *, sounds=(), codec="libx264", turn=(0,), metadata=None, **settings):
    """`times` are in milliseconds. Each of `sounds` is an encoder, and gives a tone of 0.4 seconds."""
    height, width = frames[0].shape[:2]
    options = {"movflags": "+faststart"} if path.suffix == ".mp4" else {}
    with av.open(path, "w", container_options=options) as container:
        container.metadata.update(metadata or {})
        tick = MILLISECOND if times else Fraction(1, 25)
        picture = container.add_stream(codec, 25, width=width, height=height, time_base=tick, **settings)
        picture.set_display_rotation(*turn)
        tracks = [container.add_stream(sound, 48_000, layout="stereo") for sound in sounds]
        for track, language in zip(tracks, ("eng", "spa"), strict=False):
            track.metadata["language"] = language
        for time, pixels in zip(times or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, "yuv444p" if "colorspace" in settings else "rgb24", True)
            frame.pts, frame.time_base = time, tick
            container.mux(picture.encode(frame))
        container.mux(picture.encode())
        for track in tracks:
            tone = av.AudioFrame.from_ndarray(np.tile(np.float32(0.3 * np.sin(np.arange(19_200) / 20)), (2, 1)), "fltp")
            tone.sample_rate, tone.pts, tone.time_base = 48_000, 0, Fraction(1, 48_000)
            container.mux([*track.encode(tone), *track.encode()])
    return path


def sound_packets(path, track=0):
    with av.open(path) as container:
        return [bytes(packet) for packet in container.demux(audio=track) if packet.size]
