"""The W3C's DAPT, and the subtitles in TTML that it builds on. A translation is added as one more paragraph."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lxml import etree

from txst.dubbing.languages import Languages
from txst.dubbing.lines import Line, parse_line, plain
from txst.errors import UserError

TT = "{http://www.w3.org/ns/ttml}"
NAMESPACES = (TT, "{http://www.w3.org/2006/10/ttaf1}", "{http://www.w3.org/2006/04/ttaf1}")  # the others are DFXP's
DAPTM = "{http://www.w3.org/ns/ttml/profile/dapt#metadata}"
LANG = "{http://www.w3.org/XML/1998/namespace}lang"


class Dapt:
    def __init__(self, name: str, content: bytes, languages: Languages) -> None:
        try:
            self.root = etree.fromstring(content, etree.XMLParser(resolve_entities=False, no_network=True))
        except etree.XMLSyntaxError as error:
            raise UserError(f"{name}:{error.lineno or 1}: not well-formed XML: {error.msg}") from error
        self.tt = self.root.tag.removesuffix("tt")
        if self.tt not in NAMESPACES or self.root.getroottree().docinfo.doctype:
            raise UserError(f"{name}:{self.root.sourceline}: a DAPT script is a <tt> element, with no DOCTYPE.")
        self.languages, self.paragraphs = languages, []
        self.lines: list[Line] = []
        # A file in one language is read whole. It may be the other half of a pair.
        spoken = {_language(paragraph) for paragraph in self.root.iter(f"{self.tt}p")}
        main = spoken.pop() if spoken in ({languages.target}, {""}) else languages.source
        self.is_translation = main == languages.target
        for event in self.root.iter(f"{self.tt}div"):
            texts = event.findall(f"{self.tt}p")
            sources = [p for p in texts if _language(p) == main]
            targets = [p for p in texts if _language(p) == languages.target != main]
            if texts and not sources and not targets:
                raise UserError(
                    f'{name}:{event.sourceline}: this event has text in "{_language(texts[0])}" (xml:lang), '
                    f'and none in "{languages.source}".'
                )
            for place, paragraph in enumerate(sources):
                # Text that is shown and not spoken needs no lip sync, so it counts as OFF.
                is_visual = _inherited(paragraph, f"{DAPTM}represents").startswith("visual")
                label = "OFF" if is_visual else event.get(f"{DAPTM}onScreen", "")
                line = parse_line(_text(paragraph), label, f"{name}:{paragraph.sourceline}")
                line = replace(line, times=_times(paragraph, line.place))
                self.lines.append(replace(line, target=plain(_text(targets[place])) if place < len(targets) else ""))
                self.paragraphs.append(paragraph)

    def written(self, translations: Sequence[str], fits: Sequence[bool]) -> bytes:
        if self.is_translation:
            raise UserError(f'The script is in "{self.languages.target}" already (xml:lang).')
        for paragraph, line, translation in zip(self.paragraphs, self.lines, translations, strict=True):
            if line.source and not line.target:
                event = paragraph.getparent()
                kept = {key: value for key, value in paragraph.items() if not key.endswith("}id")}
                languages = {LANG: self.languages.target, f"{DAPTM}langSrc": self.languages.source}
                last, added = event[-1], etree.SubElement(event, f"{self.tt}p", kept | languages)
                added.tail, last.tail = last.tail, None if (event.text or "").strip() else event.text
                etree.SubElement(added, f"{self.tt}span").text = translation
        return etree.tostring(self.root.getroottree(), xml_declaration=True, encoding="UTF-8")


def _inherited(element: Any, attribute: str) -> str:
    return next((node.get(attribute) for node in (element, *element.iterancestors()) if node.get(attribute)), "")


def _times(paragraph: Any, place: str) -> tuple[float, float] | None:
    """An element's times count from its parent's beginning."""
    begin, end = 0.0, None
    for node in reversed([paragraph, *paragraph.iterancestors()]):
        times = {key: _seconds(node, node.get(key), place) for key in ("begin", "end", "dur") if node.get(key)}
        origin, begin = begin, begin + times.get("begin", 0)
        end = origin + times["end"] if "end" in times else begin + times["dur"] if "dur" in times else end
    return None if end is None else (begin, end)


def _seconds(node: Any, text: str, place: str) -> float:
    rates = {etree.QName(key).localname: value for key, value in node.getroottree().getroot().items()}
    try:
        frame = 1 / float(rates.get("frameRate", 30))
        if offset := re.fullmatch(r"([\d.]+)(h|ms|m|s|f|t)", text.strip()):
            units = {"h": 3600, "m": 60, "s": 1, "ms": 0.001, "f": frame, "t": 1 / float(rates.get("tickRate", 1))}
            return float(offset[1]) * units[offset[2]]
        hours, minutes, seconds, frames = [*map(float, text.split(":")), 0][:4]
        return 3600 * hours + 60 * minutes + seconds + frames * frame
    except (ValueError, ZeroDivisionError) as error:
        raise UserError(f'{place}: "{text[:40]}" is no time, such as 00:01:02.5 or 62.5s.') from error


def _language(element: Any) -> str:
    return _inherited(element, LANG).lower().partition("-")[0]


def _text(element: Any) -> str:
    text = element.text or ""
    for child in element:
        if str(child.tag).endswith("}span"):
            text += _text(child)
        elif str(child.tag).endswith("}br"):
            text += " "
        text += child.tail or ""
    return text
