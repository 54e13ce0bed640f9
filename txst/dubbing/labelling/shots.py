"""Dividing the parts of a film that have dialogue into stretches with no cut in them."""

from collections import deque
from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from txst.media.video import Frame

LEAST_STEP = 0.06  # seconds between the frames that are used, which is two or three to a syllable
LONGEST = 4.0  # seconds of frames that are held at once
CUT = 10  # the least mean change of a tiny copy's pixels, of 255
SUDDEN = 2.5  # a cut changes this many times as much as the step before it, which a pan does not


def stretches(frames: Iterable[Frame], spans: Iterable[tuple[float, float]]) -> Iterator[list[Frame]]:
    """The frames within any of `spans`, in runs that end at a cut, at the end of a span, or when they grow long."""
    waiting, held = deque(sorted(spans)), list[Frame]()
    before, change = np.zeros(0), 0.0
    for frame in frames:
        while waiting and waiting[0][1] < frame.time:
            waiting.popleft()
            if held:
                yield held
                held = []
        if not waiting:
            return
        if frame.time + frame.duration < waiting[0][0] or (held and frame.time - held[-1].time < LEAST_STEP):
            continue
        tiny = cv2.resize(frame.pixels, (32, 18), interpolation=cv2.INTER_AREA)
        usual, change = change, float(np.abs(tiny - before).mean()) if held else 0.0
        if change > max(CUT, SUDDEN * usual):
            yield held
            held = []
        elif held and frame.time - held[0].time > LONGEST:  # half stays, so that no stretch is too short to judge
            yield held[: len(held) // 2 + 1]
            held = held[len(held) // 2 :]
        held.append(frame)
        before = tiny.astype(float)
    if held:
        yield held
