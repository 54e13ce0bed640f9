"""A word is ON if a mouth in view moves as in speech while the word is heard.

The sound says when each word is spoken. The picture is read once, and only the shots of the current lines are held.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from pathlib import Path

import cv2
import numpy as np

from txst.dubbing.labelling import voice
from txst.dubbing.labelling.mouths import Track, tracks_in
from txst.dubbing.labelling.shots import stretches
from txst.dubbing.labelling.voice import TICK
from txst.dubbing.lines import Line
from txst.dubbing.unspoken import spoken_words
from txst.errors import UserError
from txst.media.video import Frame, Video
from txst.support.console import counted, duration, some
from txst.support.progress import Progress, no_progress

WATCHED_SIDE, SHOWN_SIDE = 640, 256
MOST_SHOWN = 3  # frames for a line
LONGEST_CUE = 60  # seconds; the rest of a longer one is not watched
SPEAKING = 0.053  # the mouth's mean movement, in face heights a second, at which speech is as likely as not
STEEPNESS = 4  # the odds of speech grow with this power of the movement
SYNCHRONY = 0.75  # how much the sound counts. It only tips the scale, since music or a delay hides the agreement.
WINDOW = 1.2  # seconds; the deviation of the Gaussian that the mean is weighted by
NO_MOUTH = 0.1  # the least chance of speech, since a face may have been missed
FEW = 0.05  # of the lines; a film with no faces may show this many, in walls and bushes
MOST_UNSCRIPTED = 0.25  # of the video, after the last line. Credits take less.
LINGERING = 3  # seconds by which a script may always end before or after its video


@dataclass(frozen=True)
class Labelled:
    line: Line
    chances: tuple[float, ...] = ()  # that each word is on screen, by the picture; none if it was not watched
    frames: tuple[bytes, ...] = ()  # JPEGs, one of each shot

    @property
    def confidence(self) -> float | None:
        """How well the picture bears out the line's label, from 0 to 1. It ranks lines, and is not calibrated."""
        pairs = zip(self.chances, self.line.words, strict=False)
        return float(np.mean([chance if on else 1 - chance for chance, (_, on) in pairs])) if self.chances else None


@dataclass(frozen=True)
class _Cue:
    places: list[int]  # of its lines. Two speakers may share a cue.
    ticks: range  # on the video's clock

    @property
    def span(self) -> tuple[float, float]:
        return self.ticks.start * TICK, self.ticks.stop * TICK


@dataclass(frozen=True)
class _Shot:
    times: np.ndarray
    tracks: list[Track]
    middle: Frame


def label_lines(
    video: Video,
    lines: Sequence[Line],
    language: str,
    *,
    start: float = 0,
    relabel: bool = False,
    progress: Progress = no_progress,
) -> tuple[list[Labelled], list[str]]:
    """Each line with its label, and remarks. `start` is the script's time at the video's first frame."""
    cues = _cues(lines, start)
    remarks = _check_length(video, lines, cues)
    decibels = voice.loudness(video, max(cue.span[1] for cue in cues))
    found = list(map(Labelled, lines))
    for done, (cue, shots) in enumerate(_watched(video, cues)):
        progress(done, len(cues))
        texts = [lines[place].source for place in cue.places]
        for place, (own, frames) in zip(cue.places, _chances(texts, language, cue, shots, decibels), strict=True):
            states = tuple((own > 0.5).tolist())
            new = replace(lines[place], states=states, labelled=True, by_word=True, by_model=True)
            found[place] = Labelled(new if relabel or not lines[place].labelled else lines[place], (*own,), frames)
    if not relabel and (kept := sum(line.labelled for line in lines)):
        remarks.append(f"Lines that keep the label that they had: {kept:,}. `txst dub label --relabel` replaces it.")
    silent = [lines[place].place for cue in cues if decibels[cue.ticks].max() <= voice.SILENCE for place in cue.places]
    return found, [*remarks, *_doubts(video.path, found, silent)]


def _doubts(film: Path, found: Sequence[Labelled], silent: Sequence[str]) -> Iterator[str]:
    watched = [each.chances for each in found if each.chances]
    if len(silent) == len(watched):
        yield f"{film} has no sound during the lines, so each line's words were spread evenly over its time."
    elif silent:
        yield f"{film} is silent during {counted(len(silent), 'line')} ({some(silent, 3)}). Is the script in step?"
    if (spoken := sum(max(chances) > 0.5 for chances in watched)) <= FEW * len(watched):
        few, lines = ("Hardly any", "nearly all its") if spoken else ("No", "its")
        yield f"{few} face was found speaking in {film}, so {lines} lines are OFF. Drawn or tiny faces are missed."
    if untimed := [each.line.place for each in found if each.line.source and not each.chances]:
        yield f"Lines with no start and end, and so not labelled: {len(untimed):,} ({some(untimed, 3)})"


def _cues(lines: Sequence[Line], start: float) -> list[_Cue]:
    cues, spoken = [], (place for place, line in enumerate(lines) if line.source)
    for times, places in groupby(spoken, lambda place: lines[place].times):
        if times and 0 < times[1] - times[0] < np.inf:
            first, last = (round((time - start) / TICK) for time in (times[0], min(times[1], times[0] + LONGEST_CUE)))
            first = max(first, 0) if last > 0 else first
            cues.append(_Cue(list(places), range(first, max(last, first + 1))))
    if not cues:
        raise UserError(
            f"{lines[0].place}: the script does not say when its lines start and end. "
            "Give subtitles, or a table with the columns start and end (see --column)."
        )
    return sorted(cues, key=lambda cue: cue.ticks.start)


def _check_length(video: Video, lines: Sequence[Line], cues: Sequence[_Cue]) -> list[str]:
    length = video.duration or max(frame.time + frame.duration for frame in video.frames(SHOWN_SIDE))
    if outside := [cue for cue in cues if not 0 <= cue.span[0] < length]:
        time = outside[0].span[0]
        when = f"after its end, at {duration(time)}" if time > 0 else "before its start"
        raise UserError(
            f"{video.path} lasts {duration(length)}, but {lines[outside[0].places[0]].place} comes "
            f"{when}. Lines outside it: {len(outside):,}. "
            "Give the script of this very cut, or --start if its times count from a time code such as 01:00:00:00."
        )
    end = max(cue.span[1] for cue in cues)
    if not -LINGERING < length - end < max(LINGERING, MOST_UNSCRIPTED * length):
        return [f"{video.path} lasts {duration(length)}, but the script ends at {duration(end)}. Is it of this cut?"]
    return []


def _watched(video: Video, cues: Sequence[_Cue]) -> Iterator[tuple[_Cue, list[_Shot]]]:
    """Each cue with its shots, as soon as the last of them has been seen."""
    runs, held = stretches(video.frames(WATCHED_SIDE), [cue.span for cue in cues]), deque[_Shot]()
    for cue in cues:
        begin, end = cue.span
        while (not held or held[-1].times[-1] < end) and (frames := next(runs, None)):
            held.append(_Shot(np.array([frame.time for frame in frames]), tracks_in(frames), frames[len(frames) // 2]))
        while held and held[0].times[-1] < begin:
            held.popleft()
        yield cue, [shot for shot in held if shot.times[0] < end]


def _chances(
    texts: Sequence[str], language: str, cue: _Cue, shots: Sequence[_Shot], decibels: np.ndarray
) -> Iterator[tuple[np.ndarray, tuple[bytes, ...]]]:
    """For each of a cue's lines, as `_judged`. A note goes with the next spoken word, and a line of notes is OFF."""
    lines = [(text.split(), spoken_words(text)) for text in texts]
    edges = voice.word_edges([words[place] for words, spoken in lines for place in spoken], language)
    heard, first = voice.voice_in(decibels, cue.ticks), 0
    for words, spoken in lines:
        if spoken:
            chances, frames = _judged(cue, shots, decibels, heard, edges[first : (first := first + len(spoken)) + 1])
            yield chances[np.searchsorted(spoken[:-1], range(len(words)))], frames
        else:
            yield np.zeros(len(words)), tuple(_picture(shot, [False] * len(shot.tracks)) for shot in shots[:1])


def _judged(
    cue: _Cue, shots: Sequence[_Shot], decibels: np.ndarray, heard: np.ndarray, edges: np.ndarray
) -> tuple[np.ndarray, tuple[bytes, ...]]:
    """For a line of the cue: each word's chance of being on screen, and a frame of the shots in which most is said."""
    passed = np.cumsum([0, *heard]) / heard.sum()
    is_spoken = (passed[1:] > edges[0]) & (passed[:-1] < edges[-1])
    times, chances, shown = (np.array(cue.ticks) + 0.5) * TICK, np.full(len(heard), NO_MOUTH), []
    cuts = [(before.times[-1] + after.times[0]) / 2 for before, after in pairwise(shots)]
    for number, shot in enumerate(shots):
        if (own := is_spoken & (np.searchsorted(cuts, times) == number)).any():
            by_face = [_speaking(track, shot, decibels, times[own], heard[own]) for track in shot.tracks]
            chances[own] = np.max([chances[own], *by_face], axis=0)
            shown.append((heard[own].sum(), number, [np.average(each, weights=heard[own]) > 0.5 for each in by_face]))
    on_screen = np.cumsum([0, *(heard * chances)]) / heard.sum()
    longest = sorted(sorted(shown, reverse=True)[:MOST_SHOWN], key=lambda entry: entry[1])
    frames = tuple(_picture(shots[number], speakers) for _, number, speakers in longest)
    return np.diff(np.interp(edges, passed, on_screen)) / np.diff(edges), frames


def _speaking(track: Track, shot: _Shot, decibels: np.ndarray, times: np.ndarray, heard: np.ndarray) -> np.ndarray:
    """The chance that this face speaks at each of `times`. Its mouth counts only while a voice is heard."""
    if np.isnan(track.movement).all():
        return np.zeros(len(times))
    movement = track.movement[(np.searchsorted(shot.times, times) - 1).clip(0, len(track.movement) - 1)]
    weights = heard * np.exp(-(((times[:, None] - times) / WINDOW) ** 2) / 2)
    in_view = weights @ ~np.isnan(movement)
    mean = weights @ np.nan_to_num(movement) / (in_view + 1e-9)
    odds = (mean * np.exp(SYNCHRONY * voice.synchrony(decibels, shot.times, track.opening)) / SPEAKING) ** STEEPNESS
    # A face that is lost for a moment keeps its label, and one that has left the picture does not.
    return odds / (1 + odds) * np.minimum(1, 2 * in_view / weights.sum(axis=1))


def _picture(shot: _Shot, speakers: Sequence[bool]) -> bytes:
    """With a green box around a face that speaks, and a white one around the others."""
    scale = SHOWN_SIDE / max(shot.middle.pixels.shape)
    pixels = cv2.resize(shot.middle.pixels[..., ::-1], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    for track, speaks in zip(shot.tracks, speakers, strict=True):
        if face := track.faces.get(len(shot.times) // 2):
            box = scale * np.array([face.x - face.size / 2, face.y - face.size / 2, face.size, face.size])
            cv2.rectangle(
                pixels, box.astype(int).tolist(), (60, 255, 60) if speaks else (255, 255, 255), 2 if speaks else 1
            )
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes()
