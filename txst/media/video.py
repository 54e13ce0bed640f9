"""Reading a video's frames and sound as a player presents them. Both are streamed, so any length fits in memory."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, groupby
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from PIL import Image

from txst.errors import UserError, is_machines_fault, is_shortage
from txst.media import colours

SUFFIXES = frozenset(
    ".mp4 .m4v .mov .qt .3gp .3g2 .mkv .webm .avi .wmv .flv .mpg .mpeg .vob .ts .mts .m2ts .ogv .mxf .dv .y4m".split()
)
# FFmpeg goes by a file's contents, and would follow a playlist to other files and to URLs. These formats name none.
# The last four hold only sound, and are here so that the error can say so.
CONTAINERS = "mov,matroska,avi,asf,flv,mpeg,mpegvideo,mpegts,ogg,mxf,dv,yuv4mpegpipe,gif,mp3,wav,flac,aac"
MAX_PIXELS = 8192 * 4352
TOLERATED_SHORTFALL = 0.5  # in seconds, between the length that a file states and the end of its last packet
LEAST_JUMP = 0.25  # in seconds
SAME_SHAPE = 0.03  # encoders round a scaled picture's sides, which changes its proportions by up to this
REPAIR = "Copy it again, or save what is left with: ffmpeg -i FILE repaired.mp4"
UNSPECIFIED, HDR_TRANSFERS = 2, (16, 18)  # code points of ITU-T H.273
_SIGNATURE = re.compile(
    rb"....(ftyp(iso|mp4|avc|M4V|qt |3g|dash|XAVC|MSNV|mmp4)|moov|mdat|wide)|\x1aE\xdf\xa3|RIFF....AVI |FLV\x01|0&\xb2u"
    rb"|\0\0\x01[\xb3\xba]|OggS|(....)?G.{187}(....)?G.{187}(....)?G",
    re.DOTALL,
)


@dataclass(frozen=True)
class Frame:
    pixels: np.ndarray  # upright RGB, uint8 [H, W, 3]
    time: float  # in seconds from the start of the file
    duration: float


@dataclass(frozen=True)
class SoundBlock:
    samples: np.ndarray  # mono, float32 [N], at the rate that was asked for
    time: float  # of the first sample, on the frames' clock


class Video:
    """A video file. Making one, or reading it, raises `UserError` if it is no video or is damaged."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self.opened() as container:
            stream = self._picture_stream(container)
            self._start = max(0, container.start_time or 0) / 10**6  # a broadcast's clock does not start at 0
            self.duration: float | None = container.duration and container.duration / 10**6  # a live recording has none
            self.has_sound = bool(container.streams.audio)
            self.rate: Fraction = stream.guessed_rate or stream.average_rate or Fraction(25)
            self.time_base: Fraction = stream.time_base
            self.frame_count: int = stream.frames or round((self.duration or 0) * self.rate)  # an estimate
            self.comment: str = container.metadata.get("comment") or container.metadata.get("COMMENT", "")
            stated = {"mov": self.duration, "matroska": self.duration, "avi": stream.frames * stream.time_base}
            self._stated_end = float(stated.get(container.format.name.split(",")[0]) or 0)  # the others state none
            if stream.index_entries and (last := stream.index_entries[-1]).pos + last.size > path.stat().st_size:
                raise UserError(f"{path} is cut short. {REPAIR}")  # known before any work is done
            aspect = stream.sample_aspect_ratio or Fraction(1)
            first = next(self.decoded(container, stream), None)
            if first is None:
                raise UserError(f"{path} is damaged: none of its frames can be decoded. Copy it again.")
            matrix = first.side_data.get("DISPLAYMATRIX")
            a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
            self._is_turned = abs(b) > abs(a)
            self._steps = [-1 if sign < 0 else 1 for sign in ((b, c) if self._is_turned else (d, a))]
            self.size: tuple[int, int] = (first.height, first.width) if self._is_turned else (first.width, first.height)
            self.pixel_aspect: Fraction = 1 / aspect if self._is_turned else aspect

    def frames(self, long_side: int | None = None) -> Iterator[Frame]:
        """Every frame at `size`, or with square pixels and at most `long_side`. HDR is tone-mapped. Times only rise."""
        width, height = self.size
        if long_side:
            scale = min(1, long_side / max(float(width * self.pixel_aspect), height))
            width, height = max(1, round(width * self.pixel_aspect * scale)), max(1, round(height * scale))
        stored_size = (height, width) if self._is_turned else (width, height)
        time, duration, first_shape = -math.inf, 0.0, 0.0
        with self.opened() as container:
            decoded = self.decoded(container, stream := self._picture_stream(container))
            # A recording of a call or a broadcast may change its size and its shape on the way.
            for (across, down, _), run in groupby(decoded, lambda one: (one.width, one.height, one.format.name)):
                shape = across / down * (stream.codec_context.sample_aspect_ratio or 1)
                first_shape = first_shape or shape
                for frame in _in_rgb(run, stored_size, shape / first_shape, self.time_base):
                    is_in_order = frame.time is not None and frame.time > time
                    time = frame.time if is_in_order else max(0, time + duration)
                    duration = float(frame.duration * frame.time_base or 1 / self.rate)
                    yield Frame(self._as_viewed(frame), time, duration)

    def sound(self, rate: int = 16_000) -> Iterator[SoundBlock]:
        """The main sound track, in short blocks. Nothing, unless `has_sound`."""
        if not self.has_sound:
            return
        with self.opened() as container:
            stream, time = container.streams.best("audio") or container.streams.audio[0], 0.0
            for block in resampled(self.decoded(container, stream), "flt", "mono", rate):
                time = time if block.time is None else block.time
                yield SoundBlock(block.to_ndarray()[0], time)
                time += block.samples / rate

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """PyAV's container, which can read no other file than this."""
        av = pyav()
        options = {"format_whitelist": CONTAINERS, "protocol_whitelist": "none"}
        if not self.path.is_file():
            raise UserError(f"There is no file {self.path}.")
        if not self.path.stat().st_size:
            raise UserError(f"{self.path} is an empty file. Copy it again.")
        with self.path.open("rb") as file:
            try:
                container = av.open(file, container_options=options, metadata_errors="replace")
            except (av.FFmpegError, OSError) as error:
                if is_machines_fault(error) and not isinstance(error, av.FFmpegError):
                    raise
                raise UserError(
                    f"{self.path} is not a video, or is damaged or cut short. Give a whole MP4, MOV, MKV or WebM file."
                ) from error
            with container:
                try:
                    yield container
                except (av.FFmpegError, EOFError) as error:
                    if is_shortage(error):
                        raise
                    raise UserError(f"{self.path} is damaged. {REPAIR}") from error

    def _as_viewed(self, frame: Any) -> np.ndarray:
        pixels, primaries = frame.to_ndarray(), colours.PRIMARIES.get(frame.color_primaries, colours.SRGB)
        transfer = colours.TRANSFERS[frame.color_trc] if frame.color_trc in HDR_TRANSFERS else "sRGB"
        if (space := colours.ColourSpace(primaries, transfer)) != colours.ColourSpace():
            pixels = np.asarray(colours.to_srgb(Image.fromarray(pixels), space))
        pixels = pixels.swapaxes(0, 1) if self._is_turned else pixels
        return np.ascontiguousarray(pixels[:: self._steps[0], :: self._steps[1]])

    def _picture_stream(self, container: Any) -> Any:
        cover = pyav().stream.Disposition.attached_pic
        streams = [stream for stream in container.streams.video if not stream.disposition & cover]
        if not streams:
            found = "holds only sound" if container.streams.audio else "holds no video"
            raise UserError(f"{self.path} {found}. Give a file that has a picture.")
        stream = best if (best := container.streams.best("video")) in streams else streams[0]
        if stream.codec_context and stream.width * stream.height > MAX_PIXELS:
            raise UserError(f"{self.path} is {stream.width} x {stream.height}; the limit is 8K. Scale it down.")
        return stream

    def packets(self, container: Any, stream: Any) -> Iterator[Any]:
        """PyAV's packets of one stream of what `opened` gave, on a clock that starts at 0 and does not go back."""
        shifts, end = [-self._start], 0.0
        places: dict[int, tuple[int, float]] = {}  # for each stream, the recording that it is in and its last stamp
        for packet in container.demux():
            if packet.pts is not None:
                tick, (part, last) = packet.time_base, places.get(packet.stream_index, (0, -math.inf))
                stamp = float((packet.pts if packet.dts is None else packet.dts) * tick)
                if packet.dts is not None and packet.stream.type in ("video", "audio"):
                    part += stamp < last - LEAST_JUMP  # two recordings were joined, and the clock starts again
                    places[packet.stream_index] = part, stamp
                if part == len(shifts):
                    shifts.append(end - stamp)
                shift = round(shifts[part] / tick)
                packet.pts, packet.dts = packet.pts + shift, None if packet.dts is None else packet.dts + shift
                end = max(end, float((packet.pts + (packet.duration or 0)) * tick))
            if packet.stream is stream:
                yield packet
        if self._start + end < self._stated_end - TOLERATED_SHORTFALL - 1 / self.rate:
            raise UserError(f"{self.path} is cut short, at {end:.1f} of its {self._stated_end:.1f} seconds. {REPAIR}")

    def decoded(self, container: Any, stream: Any) -> Iterator[Any]:
        """PyAV's frames of those packets."""
        if not stream.codec_context:
            raise UserError(f"{self.path} has {stream.type} in a codec that FFmpeg cannot decode. Export it as MP4.")
        stream.codec_context.options = {"max_pixels": str(2 * MAX_PIXELS)}
        has_begun = False
        for packet in self.packets(container, stream):
            # A recording may start between key frames, and its first packets then mean nothing.
            with nullcontext() if has_begun else suppress(pyav().InvalidDataError):
                for frame in packet.decode():
                    has_begun, frame.pts, frame.time_base = True, frame.best_effort_timestamp, stream.time_base
                    yield frame


def looks_like_video(content: bytes) -> bool:
    """By a file's first 400 bytes. It does not need PyAV."""
    return bool(_SIGNATURE.match(content))


def pyav() -> ModuleType:
    try:
        import av
    except ModuleNotFoundError as error:
        raise UserError("Video needs PyAV, which txst leaves out by default: pip install 'txst[video]'") from error
    return av


def resampled(frames: Iterator[Any], sample_format: str, layout: str, rate: int) -> Iterator[Any]:
    """PyAV's sound frames in one format. A broadcast changes between stereo and surround on the way."""
    for _, run in groupby(frames, lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate)):
        resampler = pyav().AudioResampler(sample_format, layout, rate, threads=1)
        for frame in chain(run, [None]):
            yield from resampler.resample(frame)


def _in_rgb(frames: Iterator[Any], size: tuple[int, int], widening: float, time_base: Fraction) -> Iterator[Any]:
    """Frames whose shape is `widening` times as wide as the video's get black bars, as in a player."""
    first, graph = next(frames), pyav().filter.Graph()
    widening = 1 if abs(widening - 1) < SAME_SHAPE else widening
    width, height = math.ceil(size[0] * min(1, widening)), math.ceil(size[1] / max(1, widening))
    scaling = f"{width}:{height}:flags=bicubic+accurate_rnd+full_chroma_int"
    if first.colorspace == UNSPECIFIED:  # players then go by the size
        scaling += ":in_color_matrix=" + ("bt709" if first.width >= 1280 or first.height > 576 else "bt601")
    source = f"video_size={first.width}x{first.height}:pix_fmt={first.format.name}:time_base={time_base}"
    graph.link_nodes(
        graph.add("buffer", f"{source}:colorspace={first.colorspace}:range={first.color_range}"),
        *([graph.add("bwdif", "mode=send_frame")] if first.interlaced_frame else []),
        graph.add("scale", scaling),
        graph.add("format", "rgb24"),
        graph.add("pad", f"{size[0]}:{size[1]}:-1:-1"),
        graph.add("buffersink"),
    ).configure()
    for frame in chain([first], frames, [None]):
        graph.vpush(frame)
        with suppress(BlockingIOError, EOFError):  # the graph needs another frame, or has given its last
            while True:
                yield graph.vpull()
