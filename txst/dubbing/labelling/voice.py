"""When a line's words are spoken. A cue comes early and stays late, so the sound says where the voice is within it."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage, signal

from txst.dubbing.lengths import syllables
from txst.media.video import Video

TICK = 0.02  # seconds
RATE, BAND = 8000, (300, 3400)  # a telephone's, which keeps speech and drops much of the music
SILENCE = -70  # dB of full scale
AROUND = 25  # ticks on each side of a cue that also show how loud the background is
DYNAMICS = 25  # dB from a line's loudest vowel to its faintest
ABOVE = 0.4  # of the way from the background to that vowel
LONGEST_STOP = 20  # ticks; a shorter gap is a consonant, and no pause
UNDECIDED = 0.2  # the correlation of mouth and sound that is half-way from a listener's to a speaker's
IN_A_PAUSE = 0.02  # the weight of a tick with no voice, since a whisper under music is not heard


def loudness(video: Video, until: float) -> np.ndarray:
    """In dB, for each tick. It is `SILENCE` where there is no sound."""
    power = np.zeros(round(until / TICK) + AROUND, np.float32)
    sections = signal.butter(2, BAND, "bandpass", fs=RATE, output="sos")
    state = np.zeros((len(sections), 2))
    for block in video.sound(RATE):
        samples, state = signal.sosfilt(sections, np.nan_to_num(block.samples), zi=state)
        ticks = ((block.time + np.arange(len(samples)) / RATE) / TICK).astype(int)
        within = (ticks >= 0) & (ticks < len(power))
        np.add.at(power, ticks[within], (samples[within] ** 2 / (RATE * TICK)).astype(np.float32))
    return np.maximum(SILENCE, 10 * np.log10(power + 1e-12))


def voice_in(decibels: np.ndarray, ticks: range) -> np.ndarray:
    """A weight for each tick of a cue: 1 where it stands out from the background. With no sound, all are equal."""
    own = ndimage.uniform_filter1d(decibels[ticks.start : ticks.stop], 3)
    background = np.percentile(decibels[max(0, ticks.start - AROUND) : ticks.stop + AROUND], 15)
    is_loud = own > max(own.max() - DYNAMICS, background + ABOVE * (own.max() - background))
    is_voice = ndimage.binary_closing(np.pad(is_loud, LONGEST_STOP), np.ones(LONGEST_STOP))[LONGEST_STOP:-LONGEST_STOP]
    return np.where(is_voice, 1, IN_A_PAUSE)


def synchrony(decibels: np.ndarray, times: np.ndarray, opening: np.ndarray) -> float:
    """Above 0 if the sound swells as this mouth opens between the frames at `times`, as a speaker's does."""
    around = (times[:, None] / TICK).astype(int) + np.arange(-1, 3)
    swelling = np.diff(decibels[around.clip(0, len(decibels) - 1)].mean(axis=1))
    pairs = np.stack([swelling, opening])[:, ~np.isnan(opening)]
    if (count := pairs.shape[1]) < 3 or not pairs.std(axis=1).all():
        return 0
    return float(np.corrcoef(pairs)[0, 1]) * count / (count + 5) - UNDECIDED  # a few frames agree by chance


def word_edges(words: Sequence[str], language: str) -> np.ndarray:
    """The share of a cue's voice that has passed at each word's start, and at the end. A stop draws a word out."""
    lengths = [syllables(word, language) + len(word) / 4 + (0 if word[-1].isalnum() else 0.5) for word in words]
    return np.cumsum([0, *lengths]) / (sum(lengths) or 1)
