"""Cuts a 720p film whose screen labels are known, and measures `txst dub label` on it: accuracy, speed and memory.

python benchmarks/screen_labels.py CLIPS WORK [--lines 60] [--model FOLDER]

CLIPS has talking clips of the GRID corpus (Cooke et al. 2006, CC BY 4.0) under their own names, which spell their
sentences. A film that is in WORK already is used again. With --model, it also compares two systems on those labels.
"""

import argparse
import csv
import json
import os
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np
import pocketsphinx
import pysubs2
from skimage import data

from txst.data.readers.text import Decoder
from txst.dubbing.data.corpus import lines_in
from txst.dubbing.evaluation.analysis import kappa
from txst.dubbing.languages import Languages
from txst.dubbing.lines import Line
from txst.media.video import Video

WIDTH, HEIGHT, RATE, SOUND_RATE, SECONDS = 1280, 720, 25, 16_000, 3  # a line takes as long as a clip
SCALES = (2.5, 1.4, 0.7)  # a close, a medium and a wide shot, whose faces are about 350, 200 and 100 pixels high
CLASSES = {(True,): 2, (True, True): 2, (False,): 2, (False, False): 1, (True, False): 1.5, (False, True): 1.5}
SCENERY = (data.coffee, data.rocket, data.chelsea, lambda: data.stereo_motorcycle()[0])
GRAMMAR = (
    "bin lay place set",
    "blue green red white",
    "at by in with",
    " ".join("abcdefghijklmnopqrstuvxyz"),
    "zero one two three four five six seven eight nine",
    "again now please soon",
)


@dataclass(frozen=True)
class Clip:
    frames: list[np.ndarray]
    sound: np.ndarray
    words: list[tuple[str, float, float]]  # each with its start and end

    @classmethod
    def read(cls, path: Path) -> "Clip":
        """PocketSphinx aligns the words, so the truth owes nothing to the labeller's own guess at their times."""
        video, words = Video(path), []
        for choices, letter in zip(map(str.split, GRAMMAR), path.stem[-6:], strict=True):
            words.append(choices[int(letter)] if letter.isdigit() else next(w for w in choices if w[0] == letter))
        sound = np.concatenate([block.samples for block in video.sound(SOUND_RATE)]).clip(-1, 1)
        aligner = pocketsphinx.Decoder(lm=None, bestpath=False, loglevel="ERROR")
        aligner.set_align_text(" ".join(words))
        aligner.start_utt()
        aligner.process_raw((sound * 32767).astype("<i2").tobytes(), full_utt=True)
        aligner.end_utt()
        found = [part for part in aligner.seg() if part.word[0].isalpha()]
        timed = [(w, part.start_frame / 100, (part.end_frame + 1) / 100) for w, part in zip(words, found, strict=True)]
        sound = np.pad(sound, (0, SECONDS * SOUND_RATE))[: SECONDS * SOUND_RATE]
        return cls([frame.pixels for frame in video.frames()], sound, timed)

    def silent(self) -> list[np.ndarray]:
        """The longer pause, played to and fro. The speaker sways, blinks and breathes in it."""
        first, last = round((self.words[0][1] - 0.2) * RATE), round((self.words[-1][2] + 0.2) * RATE)
        pause = max(self.frames[: max(2, first)], self.frames[last:], key=len)
        return pause + pause[-2:0:-1]


@cache
def backdrop(number: int) -> np.ndarray:
    return cv2.resize(SCENERY[number](), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)


def shot(speaker: Clip, clips: list[Clip], is_on: bool, frames: range, draw: random.Random) -> Iterator[np.ndarray]:
    """No, one or two people before some scenery. Half the shots are from a hand-held camera that pans."""
    count = draw.choice((1, 1, 2) if is_on else (0, 1, 1, 2))
    people = [clip.silent() for clip in draw.sample([clip for clip in clips if clip is not speaker], count)]
    if is_on:
        people[draw.randrange(count)] = speaker.frames
    scale, scenery = draw.choice(SCALES[count == 2 :]), backdrop(draw.randrange(len(SCENERY)))
    shake, pan, phase, lean = draw.choice((0, 1)), draw.uniform(-60, 60), draw.uniform(0, 7), draw.uniform(-8, 8)
    places = (0.27, 0.73) if count == 2 else (draw.uniform(0.35, 0.65),)
    for number in frames:
        at, picture = number / RATE, scenery.copy()
        for person, place in zip(people, places, strict=False):
            pixels = person[number % len(person)]
            middle = np.array(pixels.shape[1::-1]) / 2
            pasting = cv2.getRotationMatrix2D(tuple(middle), lean + 2 * np.sin(2 * at + 9 * place), scale)
            pasting[:, 2] += (place * WIDTH, HEIGHT / 2) - middle
            cv2.warpAffine(pixels, pasting, (WIDTH, HEIGHT), picture, borderMode=cv2.BORDER_TRANSPARENT)
        if shake:
            camera = cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), np.sin(5 * at + phase), 1.05 + 0.03 * at)
            camera[:, 2] += pan * (at - 1.5) + 8 * np.sin(7 * at + phase), 10 * np.sin(11 * at) + 3 * np.sin(27 * at)
            picture = cv2.warpAffine(picture, camera, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REFLECT)
        yield picture


def music(draw: random.Random) -> np.ndarray:
    """Plucked chords in the range of a voice, with an RMS of 1."""
    at = np.arange(SOUND_RATE // 2) / SOUND_RATE
    chords = ([220 * 2 ** (draw.randrange(24) / 12) for _ in range(3)] for _ in range(2 * SECONDS))
    notes = [sum(np.sin(2 * np.pi * pitch * k * at) / k for pitch in chord for k in (1, 2, 3)) for chord in chords]
    tune = np.concatenate([note * np.exp(-3 * at) for note in notes])
    return tune / tune.std()


def cut_film(clips: list[Clip], work: Path, count: int, draw: random.Random) -> None:
    """Writes film.mp4, film.srt, and truth.json, which says of each word whether most of it is spoken in view."""
    truth, subtitles = [], pysubs2.SSAFile()
    with av.open(work / "film.mp4", "w") as film:
        picture = film.add_stream("libx264", RATE, {"preset": "superfast", "crf": "23"}, width=WIDTH, height=HEIGHT)
        sound = film.add_stream("aac", SOUND_RATE, layout="mono")
        for number in range(count):
            clip, [states] = clips[number % len(clips)], draw.choices(list(CLASSES), list(CLASSES.values()))
            begin, end, last = clip.words[0][1], clip.words[-1][2], SECONDS * RATE
            cut = round(RATE * (begin + draw.uniform(0.25, 0.75) * (end - begin))) if len(states) == 2 else last
            for is_on, frames in zip(states, (range(cut), range(cut, last)), strict=False):
                for pixels in shot(clip, clips, is_on, frames, draw):
                    film.mux(picture.encode(av.VideoFrame.from_ndarray(pixels)))
            voice = clip.sound[round(begin * SOUND_RATE) : round(end * SOUND_RATE)]
            mixed = clip.sound + draw.choice((0, 0.3)) * voice.std() * music(draw)  # 10 dB under the voice
            block = av.AudioFrame.from_ndarray(0.7 * mixed[None].astype(np.float32), "flt", "mono")
            block.sample_rate, block.pts = SOUND_RATE, number * len(mixed)
            film.mux(sound.encode(block))
            # As a subtitler's does, the cue comes a little early and stays after the last word.
            times = begin - draw.uniform(0, 0.3), min(SECONDS, end + draw.uniform(0.1, 0.7))
            start, stop = (round(1000 * (number * SECONDS + seconds)) for seconds in times)
            text = " ".join(word.upper() if len(word) == 1 else word for word, _, _ in clip.words)
            subtitles.append(pysubs2.SSAEvent(start, stop, f"{text[0].upper()}{text[1:]}."))
            truth.append([states[(first + second) / 2 >= cut / RATE] for _, first, second in clip.words])
        film.mux([*picture.encode(), *sound.encode()])
    subtitles.save(work / "film.srt")
    (work / "truth.json").write_text(json.dumps(truth))


def dub(work: Path, *words: object) -> tuple[float, float, float]:
    """The seconds that the command took, its seconds of CPU, and its peak memory in MB."""
    command = [sys.executable, "-m", "txst", "dub", *map(str, words), "--overwrite"]
    started, process = time.perf_counter(), subprocess.Popen(command, cwd=work, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed.")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def score(work: Path) -> None:
    found = lines_in(work / "labelled.csv", Languages(), Decoder())
    truth = [Line("", tuple(states)) for states in json.loads((work / "truth.json").read_text())]
    classes = Counter((true.screen, line.screen) for true, line in zip(truth, found, strict=True))
    words = [
        (is_on, word[1])
        for true, line in zip(truth, found, strict=True)
        for is_on, word in zip(true.states, line.words, strict=True)
    ]
    right = sum(count for (true, given), count in classes.items() if true == given)
    print(
        f"{right} of {len(truth)} lines ({right / len(truth):.1%}) have the right class; κ on words is {kappa(words)}."
    )
    print(", ".join(f"{true} as {given}: {count}" for (true, given), count in sorted(classes.items())))


def compare_systems(work: Path, model: Path) -> None:
    rows = {}
    for system in ("ft-2tags", "screen-aware"):
        dub(work, "translate", "labelled.csv", "-o", f"{system}.csv", "--model", model, "--system", system)
        with (work / f"{system}.csv").open(encoding="utf-8-sig") as file:
            rows[system] = list(csv.DictReader(file))
    for screen in ("ON", "MIXED", "OFF"):
        pairs = [pair for pair in zip(*rows.values(), strict=True) if pair[0]["screen"] == screen]
        before, after = (sum(pair[side]["fits"] == "yes" for pair in pairs) for side in (0, 1))
        fitting = "" if screen == "OFF" else f"; {before} fit with ft-2tags, and {after} with screen-aware"
        print(
            f"{len(pairs)} {screen} lines: {sum(a['target'] == b['target'] for a, b in pairs)} are the same{fitting}."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("clips", "work", "--model"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--lines", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if not (given.work / "truth.json").exists():
        given.work.mkdir(parents=True, exist_ok=True)
        clips = [Clip.read(path) for path in sorted(given.clips.glob("*.mpg"))]
        cut_film(clips, given.work, given.lines, random.Random(given.seed))
    subtitles = pysubs2.load(given.work / "film.srt")
    length, subtitles.events = SECONDS * len(subtitles), subtitles.events[: len(subtitles) // 5 or 1]
    subtitles.save(given.work / "fifth.srt")
    seconds, cpu, memory = dub(given.work, "label", "film.mp4", "film.srt", "-o", "labelled.csv")
    score(given.work)
    print(
        f"{length} s of film took {seconds:.0f} s ({cpu:.0f} s of CPU): {length / seconds:.1f} times as fast as play."
    )
    *_, less = dub(given.work, "label", "film.mp4", "fifth.srt", "-o", "fifth.csv")
    print(f"Peak memory is {memory:.0f} MB, and {less:.0f} MB for the first fifth.")
    if given.model:
        compare_systems(given.work, given.model)


if __name__ == "__main__":
    main()
