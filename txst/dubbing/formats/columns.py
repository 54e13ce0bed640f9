"""Which column of a dialogue list is which. Headings propose a column, and its cells must then look like dialogue."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from statistics import fmean

from txst.dubbing.formats.options import ROLES, ReadOptions
from txst.dubbing.formats.times import is_clock_time
from txst.dubbing.languages import Languages, spellings
from txst.dubbing.lines import evenly_spaced
from txst.errors import UserError

HEADER_WITHIN = 50  # rows
SAMPLED_ROWS = 2000
MOST = 0.6  # the share of a column's cells that says what it holds
REMEDY = "Name the column of dialogue, as in --column source=HEADING or --column source=3."

Row = tuple[int, list[str]]  # the line number, and the cells

_HEADINGS = {
    "source": "sourcetext src original",
    "target": "targettext tgt translation dub",
    "screen": "onscreen onoff",
}
_DIALOGUE = "dialogue dialog dialogues transcription transcript"
_TEXT = "text line lines subtitle subtitles caption captions sentence utterance speech content script"
_TRANSLATED = "target translation translated dub dubbed adaptation adapted"
_WEAKER_HEADINGS = {
    "screen": "onoffscreen screenlabel oncamera onoffcamera",
    "start": "start begin in from",
    "end": "end stop out to",
    "duration": "duration dur length",
    "speaker": "speaker speakerid speakername character charactername char role name actor voice who "
    "personaje personnage personaggio personagem rolle sprecher",
    "notes": "note notes comment comments annotation annotations description context tags action direction fits",
}
_TIME_WORDS = re.compile(r"time(?:code|stamp)?s?|tc|(?:milli)?sec(?:ond)?s?|ms$|frames?|point")
_SENTENCE_MARK = re.compile(r"[?!…¿¡。？！؟।]|\.\.|(?<!\b\w)(?<!\b[JS][Rr])\.\W*$")


@dataclass(frozen=True)
class Layout:
    header: int  # its place among the rows, or -1 if there is none
    columns: dict[str, int]  # by role


class Column:
    def __init__(self, cells: Sequence[str]) -> None:
        self.cells = [cell[:200].strip() for cell in cells if cell.strip()]
        counts = Counter(self.cells)
        self.is_numbers = sum(map(_is_number, self.cells)) > MOST * len(self.cells)
        self.name_share = fmean([_is_name(cell, counts[cell] > 1) for cell in self.cells] or [0])
        self.repeats = len(self.cells) - len(counts)
        self.length = fmean([len(cell) for cell in self.cells] or [0])
        self.is_terse = bool(self.cells) and not any(len(c) > 40 or _SENTENCE_MARK.search(c) for c in self.cells)
        self.is_prose = bool(self.cells) and not self.is_numbers and self.name_share < 1 - MOST

    def holds(self, others: Sequence["Column"]) -> str | None:
        """What it holds, if that is not dialogue. "Hi" looks like a name too, so names need more evidence."""
        if self.is_numbers:
            return "numbers or time codes"
        is_in_capitals = all(cell.isupper() or "_" in cell for cell in self.cells)
        is_a_cast = (0 if is_in_capitals else max(3, len(self.cells) / 2)) < self.repeats < len(self.cells) - 1
        are_labels = self.repeats or is_in_capitals
        longer = max(12, self.length * (1 if are_labels else 2))
        is_beside_lines = (are_labels or len(self.cells) > 2) and any(o.is_prose and o.length > longer for o in others)
        return "names" if self.name_share > MOST and (is_a_cast or is_beside_lines) else None


def find_layout(name: str, rows: Sequence[Row], languages: Languages, options: ReadOptions) -> Layout | None:
    """By the columns that the user named, and by the headings. None if neither gives a source."""
    header = find_header(rows, languages, options)
    if header is None and not options.columns.get("source", "").isdecimal():
        return None
    header = _unknown_header(rows, languages) if header is None else header
    headings, place = rows[header][1] if header >= 0 else [], f"{name}:{rows[max(header, 0)][0] if rows else 1}"
    table, proposed = _columns_of(rows[header + 1 :], len(headings)), _proposals(headings, languages, options)
    chosen = {role: _named(place, text, headings, len(table)) for role, text in options.columns.items()}
    if len(set(chosen.values())) < len(chosen):
        raise UserError("--column gives one column two roles.")
    asides = {at for role in ("notes", "speaker") for tier in proposed.get(role, ()) for at in tier}
    prose = [column for at, column in enumerate(table) if at not in asides]
    for role in ("source", "target"):
        if role in chosen and table[chosen[role]].is_numbers:
            raise _no_dialogue(place, headings, chosen[role], "numbers or time codes")
    for role in (role for role in (*ROLES, "duration", "speaker") if role not in chosen):
        tiers = [[at for at in tier if at not in chosen.values()] for tier in proposed.get(role, ())]
        if role == "source":
            tiers = _dialogue_among(place, headings, tiers, table, prose, options)
        elif role == "target" and "source" in chosen and not options.is_legacy:
            tiers = [[at for at in tier if not table[at].holds([table[chosen["source"]]])] for tier in tiers]
        elif role == "speaker" and not options.is_legacy:
            others = (at for tier in proposed.get("source", ()) for at in tier if at not in chosen.values())
            tiers.append([at for at in others if table[at].name_share > MOST or table[at].is_terse])
        best = next(filter(None, tiers), [])
        if len(best) > 1 and role not in ("start", "end", "duration", "speaker"):
            raise UserError(f'{place}: two columns could be "{role}". Rename one, or give --column {role}=NUMBER.')
        if best:
            chosen[role] = best[0]
    return Layout(header, chosen) if "source" in chosen else None


def sole_text_layout(rows: Sequence[Row], languages: Languages, options: ReadOptions) -> Layout | None:
    """For a table with unknown headings or none, such as Audacity's labels: one column of text beside numbers."""
    header = _unknown_header(rows, languages)
    headings = rows[header][1] if header >= 0 else []
    table, proposed = _columns_of(rows[header + 1 :], len(headings)), _proposals(headings, languages, options)
    known = {at for tiers in proposed.values() for tier in tiers for at in tier}
    texts = [at for at, column in enumerate(table) if column.is_prose and at not in known]
    numbers = [at for at, column in enumerate(table) if column.is_numbers]
    times = [at for at in numbers if is_clock_time(table[at].cells[0])] or numbers
    is_timed = len(times) == 2 or any(is_clock_time(table[at].cells[0]) for at in times)
    is_numbered = numbers and len(numbers) + 1 == sum(bool(column.cells) for column in table)
    if options.columns or options.is_legacy or len(texts) != 1 or not (is_timed or is_numbered):
        return None
    layout = find_layout("", rows, languages, ReadOptions({"source": str(texts[0] + 1)}))
    timing = dict(zip(("start", "end"), times if is_timed else (), strict=False))
    return layout and Layout(layout.header, timing | layout.columns)


def find_header(rows: Sequence[Row], languages: Languages, options: ReadOptions) -> int | None:
    """The place of the row with the most known headings, among those that have one for the source."""
    wanted, ranks = [_key(text) for text in options.columns.values() if not text.isdecimal()], {}
    for place, (_, cells) in enumerate(rows[:HEADER_WITHIN]):
        proposed = _proposals(cells, languages, options)
        is_named, is_usual = not set(wanted).isdisjoint(map(_key, cells)), any(proposed.get("source", ())[:3])
        # A row of dialogue may have the cell "Text" or "Dialogue" too, as its kind. It then has times as well.
        is_likely = "source" in proposed and not options.is_legacy and not any(map(_is_number, cells))
        if is_named or is_usual or is_likely:
            ranks[place] = (is_named, len(proposed), is_usual, 0 if options.is_legacy else sum(map(bool, cells)))
    return max(ranks, key=ranks.__getitem__, default=None)


def known_headings(cells: Sequence[str], languages: Languages, options: ReadOptions) -> int:
    places = {at for tiers in _proposals(cells, languages, options).values() for tier in tiers for at in tier}
    wanted = {_key(text) for text in options.columns.values() if not text.isdecimal()}
    return len(places | {at for at, cell in enumerate(cells) if _key(cell) in wanted})


def are_pairs(rows: Sequence[Row]) -> bool:
    """Whether the first two columns of a table with no header can be a line and its translation."""
    table = _columns_of(rows, 0)[:2]
    return len(table) < 2 or not any(column.holds(table) for column in table)


def starts_with_times(rows: Sequence[Row]) -> bool:
    table = _columns_of(rows, 0)
    return len(table) > 2 and table[0].is_numbers and table[1].is_numbers


def no_source(name: str, options: ReadOptions) -> UserError:
    if headings := [text for text in options.columns.values() if not text.isdecimal()]:
        heading = options.columns.get("source", headings[0])
        return UserError(f'{name}:1: no column is headed "{heading}" (--column). {REMEDY}')
    return UserError(f'{name}:1: no column is headed "source", "dialogue" or "text". {REMEDY}')


def _dialogue_among(
    place: str,
    headings: Sequence[str],
    tiers: list[list[int]],
    table: Sequence[Column],
    prose: Sequence[Column],
    options: ReadOptions,
) -> list[list[int]]:
    """In a streamer's list SOURCE is who speaks, so short labels give way to any other candidate that has sentences."""
    candidates = [at for tier in tiers for at in tier]
    has_prose = any(table[at].is_prose for at in candidates)
    faults = {at: "names" if has_prose and table[at].name_share > MOST else table[at].holds(prose) for at in candidates}
    headed = {at: _key(headings[at]) for at in candidates if table[at].cells and not faults[at]}
    if not options.is_legacy and not set(headed.values()).isdisjoint(_DIALOGUE.split()):
        faults |= {at: "names" for at, key in headed.items() if key == "source" and table[at].is_terse}
    if any(table[at].cells for at in candidates):
        faults |= {at: "nothing" for at in candidates if not table[at].cells}
    kept = [[at for at in tier if not faults[at]] for tier in tiers]
    if candidates and not any(kept) and not options.is_legacy:
        raise _no_dialogue(place, headings, candidates[0], faults[candidates[0]] or "")
    return kept if any(kept) and (not options.is_legacy or len(next(filter(None, kept))) == 1) else tiers


def _no_dialogue(place: str, headings: Sequence[str], at: int, holds: str) -> UserError:
    column = f'the column "{headings[at][:40]}"' if at < len(headings) else f"column {at + 1}"
    return UserError(f"{place}: {column} holds {holds}, and not dialogue. {REMEDY}")


def _proposals(headings: Sequence[str], languages: Languages, options: ReadOptions) -> dict[str, list[list[int]]]:
    """For each role, the columns whose headings could mean it, from the surest kind of heading to the weakest."""
    keys = [re.sub(r"\(.*\)|[\W_]", "", heading[:100].lower()) for heading in headings]
    words = [set(re.findall(r"[^\W_]+", heading[:100].lower())) for heading in headings]
    source, target, generic = spellings(languages.source), spellings(languages.target), f"{_DIALOGUE} {_TEXT}".split()

    def headed(known: str, among: Sequence[str] = keys) -> list[int]:
        return [at for at, key in enumerate(among) if key in known.split()]

    def qualified(by: set[str]) -> list[int]:
        """Such as "Dialogue (English)" or text_es."""
        return [at for at, heading in enumerate(words) if heading & by and heading <= by.union(generic)]

    tiers = {role: [headed(role.replace("_", "")), headed(_HEADINGS.get(role, ""))] for role in ROLES}
    translated = qualified(target | set(_TRANSLATED.split()))
    weaker = ([at for at in headed(known) if at not in translated] for known in (_DIALOGUE, _TEXT))
    tiers["source"] += [headed(" ".join(source)), qualified(source | {"source", "original", "spoken"}), *weaker]
    tiers["target"] += [headed(" ".join(target)), [] if options.is_legacy else translated]
    if not options.is_legacy:  # in a list that was made through a pivot language, the original is a third one
        for role in ("source", "target"):
            tiers[role].insert(0, tiers[role].pop(2))
    untimed = [_TIME_WORDS.sub("", key) for key in keys]
    for role, known in _WEAKER_HEADINGS.items():
        tiers.setdefault(role, []).append(headed(known, keys if role in ("speaker", "notes") else untimed))
    tiers["start"].append(headed("time times timing timecode timecodes timestamp tc"))
    if options.is_legacy:
        tiers = {role: tiers[role] for role in ROLES if role not in ("start", "end")} | {"screen": tiers["screen"][:2]}
    return {role: found for role, found in tiers.items() if any(found)}


def _unknown_header(rows: Sequence[Row], languages: Languages) -> int:
    """A row of short words above the first numbers, or else a first row with a known heading; or there is none."""
    numbers = [at for at, column in enumerate(_columns_of(rows, 0)) if column.is_numbers]
    above = -1
    for place, (_, cells) in enumerate(rows[:HEADER_WITHIN] if numbers else ()):
        filled = [cell.strip() for cell in cells if cell.strip()]
        if any(_is_number(cells[at]) for at in numbers if at < len(cells)):
            return above
        if len(filled) > len(numbers) and not any(" " in cell and _SENTENCE_MARK.search(cell) for cell in filled):
            above = place
    return 0 if rows and known_headings(rows[0][1], languages, ReadOptions()) else -1


def _named(place: str, text: str, headings: Sequence[str], width: int) -> int:
    if text.isdecimal():
        if not 1 <= int(text[:9]) <= width:
            raise UserError(f"{place}: there is no column {text}. The table's columns count from 1 to {width}.")
        return int(text) - 1
    found = [at for at, heading in enumerate(headings) if _key(heading) == _key(text)]
    if len(found) != 1:
        problem = f'{"two columns are" if found else "no column is"} headed "{text}"'
        listed = ", ".join(f"{at + 1} {heading[:40]}" for at, heading in enumerate(headings[:30]) if heading)
        raise UserError(f"{place}: {problem}. Give --column a heading or a number{listed and f': {listed}'}.")
    return found[0]


def _columns_of(rows: Sequence[Row], width: int) -> list[Column]:
    sample = [cells for _, cells in evenly_spaced(rows, SAMPLED_ROWS)] if rows else []
    return [Column(cells) for cells in zip_longest([""] * width, *sample, fillvalue="")]


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading[:100].casefold()) or heading.strip() or " "


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[\[(#'+-]?[.,]?\d[\d\s:;.,+/>–—\])-]*+(?:ms|s|f)?", cell[:200].strip()))


def _is_name(cell: str, repeats: bool) -> bool:
    """Such as MARA, Old Sailor (V.O.) or speaker_01. In a script with no capitals, only its repeating tells a name."""
    bare = re.sub(r"\([^()]*\)", "", cell)
    words = bare.split()
    if not 0 < len(words) <= 5 or len(bare) > 40 or _SENTENCE_MARK.search(bare):
        return False
    is_titled = all(not word[0].islower() for word in words)
    return repeats or (bare.lower() != bare.upper() and (is_titled or len(words) <= 2))
