"""The times of a dialogue list, which may be clock times, time codes, seconds, milliseconds or frames."""

import re
from collections.abc import Sequence
from fractions import Fraction
from statistics import median

from ttconv.time_code import SmpteTimeCode

COMMON_RATES = (24, 25, 30, 48, 50, 60)
MAX_USUAL_SECONDS = 60  # if the usual line lasts longer than this, the numbers are Whisper's milliseconds

_TIME_CODE = re.compile(r"(\d{1,2})[:;.](\d\d)[:;.](\d\d)([:;]|(?<=\.\d\d)\.)(\d{1,2})(?:\.\d+)?")
_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):(\d{1,4}(?:[.,]\d*)?)")
_NUMBER = re.compile(r"(\d{1,12}(?:[.,]\d*)?|[.,]\d+) ?(ms|s|)")
_RANGE = re.compile(r"-->|[-–—]")

Span = tuple[float, float]


def is_clock_time(text: str) -> bool:
    """Whether it is a time or a range of times, and not a bare number."""
    parts = [part.strip(" []()") for part in _RANGE.split(text)]
    return all(_TIME_CODE.fullmatch(part) or _CLOCK.fullmatch(part) for part in parts)


def seconds_of(text: str, frame_rate: float, unit: float = 1) -> float | None:
    """`unit` is the seconds in a bare number's unit."""
    if code := _TIME_CODE.fullmatch(text):
        hours, minutes, seconds, frames = (int(code[group]) for group in (1, 2, 3, 5))
        rate = exact_rate(frame_rate, drops_frames=code[4] == ";")
        drops_frames = code[4] == ";" and round(rate) % 30 == 0
        return float(SmpteTimeCode(hours, minutes, seconds, frames, rate, drops_frames).to_seconds())
    if clock := _CLOCK.fullmatch(text):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
    if number := _NUMBER.fullmatch(text):
        return round(float(number[1].replace(",", ".")) * {"ms": 0.001, "s": 1, "": unit}[number[2]], 6)
    return None


def exact_rate(rate: float, *, drops_frames: bool = False) -> Fraction:
    """NTSC's rates are 1000/1001 of a whole number, however they were rounded. Only those drop frames."""
    whole = max(1, round(rate))
    is_ntsc = 0.0005 < 1 - rate / whole < 0.0015 or (drops_frames and whole % 30 == 0)
    return Fraction(whole * 1000, 1001) if is_ntsc else Fraction(whole)


def spans_of(
    cells: Sequence[tuple[str, str]], heading: str, frame_rate: float | None, *, ends_are_durations: bool = False
) -> list[Span | None]:
    """Each row's start and end in seconds, or None where they cannot be read. The start's cell may hold both.

    Without the film's rate, time codes count at the lowest common rate that has their highest frame.
    """
    pairs = [_RANGE.split(start) if _RANGE.search(start) else (start, end) for start, end in cells]
    texts = [(pair[0].strip(" []()"), pair[-1].strip(" []()")) for pair in pairs]
    codes = [code for pair in texts for text in pair if (code := _TIME_CODE.fullmatch(text))]
    highest = max((max(int(code[5]), 29 if code[4] == ";" else 0) for code in codes), default=0)
    rate = frame_rate or next((rate for rate in COMMON_RATES if rate > highest), highest + 1)

    def read(unit: float) -> list[Span | None]:
        times = ((seconds_of(start, rate, unit), seconds_of(end, rate, unit)) for start, end in texts)
        spans = (None if a is None or b is None else (a, a + b if ends_are_durations else b) for a, b in times)
        return [span if span and span[0] <= span[1] else None for span in spans]

    if "frame" in heading.lower():
        return read(1 / rate)
    spans = read(1)
    usual = median([end - start for start, end in filter(None, spans)] or [0])
    return read(0.001) if usual > MAX_USUAL_SECONDS or re.search(r"(?i)(?<![a-z])ms|milli", heading) else spans
