"""The W3C's DAPT, and the subtitles in TTML that it builds on. A translation is added as one more paragraph.

lxml holds the document, because ttconv's model has no place for DAPT's labels. ttconv reads the times.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from langcodes import Language
from lxml import etree
from ttconv.imsc.attributes import DropMode, TemporalAttributeParsingContext, TimeBase, parse_time_expression

from txst.dubbing.formats.options import ReadOptions
from txst.dubbing.formats.times import Span, exact_rate, seconds_of
from txst.dubbing.formats.turns import Run, Turn, turns_of, whole
from txst.dubbing.languages import Languages, spellings
from txst.dubbing.lines import Line, parse_line, plain, with_status
from txst.errors import UserError

TT = "{http://www.w3.org/ns/ttml}"
NAMESPACES = (TT, "{http://www.w3.org/2006/10/ttaf1}", "{http://www.w3.org/2006/04/ttaf1}")  # the others are DFXP's
DAPTM = "{http://www.w3.org/ns/ttml/profile/dapt#metadata}"
TXST = "{urn:txst:screen-labels:1}"  # for what `txst dub label` writes beyond DAPT
TTM = "{http://www.w3.org/ns/ttml#metadata}"
LANG, ID = "{http://www.w3.org/XML/1998/namespace}lang", "{http://www.w3.org/XML/1998/namespace}id"


class Dapt:
    def __init__(self, name: str, content: bytes, languages: Languages, options: ReadOptions) -> None:
        try:
            self.root = etree.fromstring(content, etree.XMLParser(resolve_entities=False, no_network=True))
        except etree.XMLSyntaxError as error:
            raise UserError(f"{name}:{error.lineno or 1}: not well-formed XML: {error.msg}") from error
        self.tt = self.root.tag.removesuffix("tt")
        if self.tt not in NAMESPACES or self.root.getroottree().docinfo.doctype:
            raise UserError(f"{name}:{self.root.sourceline}: a DAPT script is a <tt> element, with no DOCTYPE.")
        self.languages, self.clock = languages, _clock(name, self.root)
        self.names = {agent.get(ID): agent.findtext(f"{TTM}name", "") for agent in self.root.iter(f"{TTM}agent")}
        self.is_itt = name.lower().endswith(".itt")
        self.paragraphs: list[tuple[Any, list[Turn]]] = []
        self.lines: list[Line] = []
        # A file in one language is read whole. It may be the other half of a pair.
        spoken = {self._language(paragraph) for paragraph in self.root.iter(f"{self.tt}p")}
        main = spoken.pop() if spoken in ({languages.target}, {""}) else languages.source
        self.is_translation = main == languages.target
        for event in self.root.iter(f"{self.tt}div"):
            texts = event.findall(f"{self.tt}p")
            sources = [p for p in texts if self._language(p) == main]
            targets = [p for p in texts if self._language(p) == languages.target != main]
            if texts and not sources and not targets:
                raise UserError(
                    f'{name}:{event.sourceline}: this event has text in "{_inherited(texts[0], LANG)}" (xml:lang), '
                    f'and none in "{languages.source}".'
                )
            for place, paragraph in enumerate(sources):
                self._read(f"{name}:{paragraph.sourceline}", paragraph, targets[place : place + 1], options)

    def written(self, translations: Sequence[str], fits: Sequence[bool]) -> bytes:
        if self.is_translation:
            raise UserError(f'The script is in "{self.languages.target}" already (xml:lang).')
        done = 0
        for paragraph, turns in self.paragraphs:
            part = slice(done, done := done + len(turns))
            if any(line.source for line in self.lines[part]) and not any(line.target for line in self.lines[part]):
                self._fill(
                    self._emptied(paragraph) if self.is_itt else self._added(paragraph), turns, translations[part]
                )
        if self.is_itt:
            for node in (self.root, *self.root.iterfind(f".//*[@{LANG}]")):
                node.set(LANG, self.languages.target)
        return etree.tostring(self.root.getroottree(), xml_declaration=True, encoding="UTF-8")

    def _read(self, place: str, paragraph: Any, translations: Sequence[Any], options: ReadOptions) -> None:
        # Text that is shown and not spoken needs no lip sync, so it counts as OFF.
        is_visual = _inherited(paragraph, f"{DAPTM}represents").startswith("visual")
        label = "OFF" if is_visual else paragraph.getparent().get(f"{DAPTM}onScreen", "")
        sides = [_rows(element) for element in (paragraph, *translations)]
        split = list(map(turns_of, sides))
        if options.is_legacy or len(split[0]) != len(split[-1]):
            split = list(map(whole, sides))
        line = parse_line(" ".join(turn.text for turn in split[0]), label, place)
        line = with_status(line, paragraph.getparent().get(f"{TXST}labelStatus", ""))
        speaker = plain(", ".join(self.names.get(key, "") for key in _inherited(paragraph, f"{TTM}agent").split()))
        line, words, done = replace(line, times=self._times(paragraph, place), speaker=speaker), line.words, 0
        for turn, translated in zip(split[0], split[-1], strict=True):
            own = replace(line, source=plain(turn.text), target=plain(translated.text) if translations else "")
            if len(split[0]) > 1:  # the label is the whole paragraph's, so each speaker has those of its own words
                part = slice(done, done := done + len(own.source.split()))
                own = replace(own, states=tuple(on for _, on in words[part]) or line.states[:1])
            self.lines.append(own)
        self.paragraphs.append((paragraph, split[0]))

    def _added(self, paragraph: Any) -> Any:
        event = paragraph.getparent()
        kept = {key: value for key, value in paragraph.items() if not key.endswith("}id")}
        if not {"begin", "end", "dur"} & kept.keys() and (own := self._times_of_spans(paragraph, "")):
            kept |= {"begin": f"{own[0]:.3f}s", "end": f"{own[1]:.3f}s"}
        languages = {LANG: self.languages.target, f"{DAPTM}langSrc": self.languages.source}
        last, added = event[-1], etree.SubElement(event, f"{self.tt}p", kept | languages)
        added.tail, last.tail = last.tail, None if (event.text or "").strip() else event.text
        return added

    @staticmethod
    def _emptied(paragraph: Any) -> Any:
        """An iTunes file has one language, so there the translation takes the source's place."""
        paragraph.text, paragraph[:] = None, []
        return paragraph

    def _fill(self, paragraph: Any, turns: Sequence[Turn], translations: Sequence[str]) -> None:
        for turn, translation in zip(turns, translations, strict=True):
            if len(paragraph):
                etree.SubElement(paragraph, f"{self.tt}br")
            attributes: dict[str, str] = {}
            for key, _, value in (style.partition("=") for style in turn.styles):
                attributes[key] = f"{attributes.get(key, '')} {value}".strip() if key == "style" else value
            etree.SubElement(paragraph, f"{self.tt}span", attributes).text = turn.dash + translation

    def _language(self, element: Any) -> str:
        """The source's or the target's code, however it is spelt; else as it is, and empty if undetermined."""
        code = re.split("[-_]", _inherited(element, LANG).strip().lower())[0]
        for known in (self.languages.source, self.languages.target):
            if code in spellings(known) or _shortest(code) == _shortest(known):
                return known
        return _shortest(code)

    def _times(self, paragraph: Any, place: str) -> Span | None:
        """An element's times count from its parent's beginning."""
        begin, end = 0.0, None
        for node in reversed([paragraph, *paragraph.iterancestors()]):
            origin, (own_begin, own_end) = begin, self._own_times(node, place)
            begin, end = origin + own_begin, end if own_end is None else origin + own_end
        if end is None and (spans := self._times_of_spans(paragraph, place)):
            return begin + spans[0], begin + spans[1]
        return None if end is None else (begin, end)

    def _times_of_spans(self, paragraph: Any, place: str) -> Span | None:
        spans = [self._own_times(span, place) for span in paragraph.iterfind(f"{self.tt}span")]
        timed = [(begin, end) for begin, end in spans if end is not None]
        return (min(begin for begin, _ in timed), max(end for _, end in timed)) if timed else None

    def _own_times(self, node: Any, place: str) -> tuple[float, float | None]:
        times = {key: _seconds(self.clock, node.get(key), place) for key in ("begin", "end", "dur") if node.get(key)}
        begin = times.get("begin", 0)
        return begin, times.get("end", begin + times["dur"] if "dur" in times else None)


def _inherited(element: Any, attribute: str) -> str:
    return next((node.get(attribute) for node in (element, *element.iterancestors()) if node.get(attribute)), "")


def _shortest(code: str) -> str:
    return (Language.get(code).language or "") if re.fullmatch("[a-z]{2,3}", code) else code


def _clock(name: str, root: Any) -> TemporalAttributeParsingContext:
    """The parameters are found by their local names, because DFXP has them in other namespaces."""
    stated = {etree.QName(key).localname: value.strip() for key, value in root.items()}
    try:
        above, below, *_ = *map(float, re.findall(r"[\d.]+", stated.get("frameRateMultiplier", ""))), 1, 1
        nominal = float(stated.get("frameRate", 30))
        drops_frames = stated.get("dropMode") == "dropNTSC" and round(nominal) % 30 == 0
        rate = exact_rate(nominal * above / below, drops_frames=drops_frames)
        ticks = round(float(stated["tickRate"])) if "tickRate" in stated else rate if "frameRate" in stated else 1
    except (ValueError, ArithmeticError) as error:
        raise UserError(
            f'{name}:{root.sourceline}: a rate must be a number, as in frameRate="24" frameRateMultiplier="1000 1001".'
        ) from error
    base = TimeBase.smpte if stated.get("timeBase") == "smpte" else TimeBase.media
    return TemporalAttributeParsingContext(rate, ticks, base, DropMode.dropNTSC if drops_frames else DropMode.nonDrop)


def _seconds(clock: TemporalAttributeParsingContext, text: str, place: str) -> float:
    """iTunes files move their time codes to the film's start with a negative time, which TTML does not have."""
    sign, time = -1 if text.strip().startswith("-") else 1, text.strip().lstrip("+-")
    try:
        return sign * float(parse_time_expression(clock, time, strict=False))
    except (ValueError, ArithmeticError) as error:
        # People also write 0:00:01.5 or 00:00:01;15. A bare number could be in any unit.
        if re.search("[:s]", time) and (seconds := seconds_of(time, float(clock.frame_rate))) is not None:
            return sign * seconds
        raise UserError(f'{place}: "{text[:40]}" is no time, such as 00:01:02.5 or 62.5s.') from error


def _rows(paragraph: Any) -> list[list[Run]]:
    rows: list[list[Run]] = [[]]
    for run in _runs(paragraph, ()):
        if run:
            rows[-1].append(run)
        else:
            rows.append([])
    return rows


def _runs(element: Any, styles: tuple[str, ...]) -> Iterator[Run | None]:
    """None is a line break. A style is ATTRIBUTE=VALUE."""
    yield element.text or "", styles
    for child in element:
        if str(child.tag).endswith("}span"):
            own = (f"{key}={value}" for key, value in child.items() if re.search(r"^style$|#styl(ing|e)}|}agent$", key))
            if (label := child.get(f"{TXST}onScreen")) in ("ON", "OFF"):
                yield f"<{label}>", styles
            yield from _runs(child, (*styles, *own))
        elif str(child.tag).endswith("}br"):
            yield None
        yield child.tail or "", styles
