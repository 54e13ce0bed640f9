"""Writing new frames in the place of a video's own, with its timing and its sound."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from heapq import merge
from itertools import chain
from pathlib import Path
from typing import Any

from txst.errors import UserError
from txst.media.video import Frame, Video, pyav, resampled
from txst.support.files import replacing

SOUND_RATE, BITS_PER_CHANNEL = 48_000, 96_000
LAYOUTS = {1: "mono", 6: "5.1", 8: "7.1"}  # any other is mixed to stereo, if it must be encoded
BT709, LIMITED_RANGE = 1, 1  # as FFmpeg numbers them
ENCODER_OPTIONS = {
    # Tuning for grain keeps the finest strokes. Without B-frames, each frame of an MP4 keeps its own duration.
    "libx264": {"crf": "18", "preset": "veryfast", "tune": "grain", "bf": "0"},
    "libvpx-vp9": {"crf": "24", "deadline": "realtime", "cpu-used": "6", "row-mt": "1"},
}


@dataclass(frozen=True)
class Container:
    name: str
    video_encoder: str
    sound_encoder: str
    copied_sound: str  # the codecs that players take in it


MP4 = Container("mp4", "libx264", "aac", "aac mp3 ac3 eac3 alac flac opus")
CONTAINERS = {
    ".mp4": MP4,
    ".m4v": MP4,
    ".mov": Container("mov", "libx264", "aac", "aac mp3 ac3 eac3 alac pcm_s16le pcm_s16be pcm_s24le pcm_s24be"),
    ".mkv": Container("matroska", "libx264", "aac", f"{MP4.copied_sound} mp2 vorbis dts truehd pcm_s16le pcm_s24le"),
    ".webm": Container("webm", "libvpx-vp9", "libopus", "opus vorbis"),
}


def write_video(frames: Iterable[Frame], source: Video, path: Path, comment: str = "") -> int:
    """`frames` have the source's size and clock. None of its metadata is copied, so its location cannot leak.

    Returns how many tracks were left out: subtitles, since a drone's give its position, and sound that FFmpeg cannot
    decode. A failure leaves no partial file.
    """
    if not (kind := CONTAINERS.get(path.suffix.lower())):
        raise UserError(f"A video cannot be written as {path.name}. End the name in .mp4, .mov, .mkv or .webm.")
    options = {"movflags": "+faststart"} if kind.name in ("mp4", "mov") else {}  # so that it plays while it downloads
    with (
        source.opened() as original,
        replacing(path) as partial,
        pyav().open(f"file:{partial}", "w", kind.name, container_options=options) as output,
    ):
        output.metadata["comment"] = comment
        picture = _add_picture(output, kind, source)
        tracks = {track: _add_sound(output, kind, track) for track in original.streams.audio if track.codec_context}
        output.start_encoding()
        sounds = [
            _sound_packets(source, track.index, stream, _is_copied(track, kind)) for track, stream in tracks.items()
        ]
        packets = merge(_picture_packets(frames, picture), *sounds, key=lambda packet: packet.dts * packet.time_base)
        for packet in packets:
            output.mux(packet)
        return len(original.streams.audio) - len(tracks) + len(original.streams.subtitles)


def _add_picture(output: Any, kind: Container, source: Video) -> Any:
    (width, height), aspect = source.size, source.pixel_aspect
    if kind.name == "webm":  # PyAV cannot state its pixels' shape, so they are made square
        width, aspect = round(width * aspect), Fraction(1)
    stream = output.add_stream(
        kind.video_encoder,
        source.rate,
        ENCODER_OPTIONS[kind.video_encoder],
        width=width,
        height=height,
        time_base=source.time_base,
    )
    # H.264 cannot halve the chroma of an odd size.
    stream.pix_fmt = "yuv444p" if kind.video_encoder == "libx264" and (width % 2 or height % 2) else "yuv420p"
    stream.thread_type = "AUTO"  # so that it encodes while the next frame is painted
    stream.colorspace = stream.color_primaries = stream.color_trc = BT709
    stream.color_range, stream.codec_context.sample_aspect_ratio = LIMITED_RANGE, aspect
    return stream


def _picture_packets(frames: Iterable[Frame], stream: Any) -> Iterator[Any]:
    av, tick, last = pyav(), stream.codec_context.time_base, -1
    converter, durations = av.video.reformatter.VideoReformatter(), dict[int, int]()

    def packets(encoded: Any) -> Iterator[Any]:
        """The encoder gives every frame the mean duration, which would cut short a last frame that is held."""
        for packet in stream.encode(encoded):
            packet.duration = durations.pop(packet.pts)
            yield packet

    for frame in frames:
        encoded = converter.reformat(
            av.VideoFrame.from_ndarray(frame.pixels, "rgb24"),
            width=stream.width,
            format=stream.pix_fmt,
            dst_colorspace="ITU709",
            dst_color_range="MPEG",
            threads=1,
        )
        encoded.pts = last = max(last + 1, round(frame.time / tick))
        encoded.time_base, durations[last] = tick, max(1, round(frame.duration / tick))
        yield from packets(encoded)
    yield from packets(None)


def _is_copied(track: Any, kind: Container) -> bool:
    return track.codec_context.codec.canonical_name in kind.copied_sound.split()


def _add_sound(output: Any, kind: Container, track: Any) -> Any:
    if _is_copied(track, kind):
        stream = output.add_stream_from_template(track)
    else:
        stream = output.add_stream(kind.sound_encoder, SOUND_RATE, layout=LAYOUTS.get(track.channels, "stereo"))
        stream.bit_rate = BITS_PER_CHANNEL * stream.channels
    stream.disposition = track.disposition.value
    stream.metadata.update({key: track.metadata[key] for key in ("language", "title") if key in track.metadata})
    return stream


def _sound_packets(source: Video, index: int, stream: Any, is_copied: bool) -> Iterator[Any]:
    """Each track is read by itself, so that nothing piles up however the file interleaves them."""
    with source.opened() as original:
        track = original.streams[index]
        if is_copied:
            packets = (packet for packet in source.packets(original, track) if packet.size)
        else:
            blocks = resampled(source.decoded(original, track), stream.format.name, stream.layout.name, SOUND_RATE)
            packets = (packet for block in chain(blocks, [None]) for packet in stream.encode(block))
        last = -math.inf
        for packet in packets:
            if packet.dts is not None and packet.dts > last:  # where recordings are joined, a few may overlap
                packet.stream, last = stream, packet.dts
                yield packet
