"""The W3C's DAPT. A translation is one more paragraph in its script event."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lxml import etree

from txst.dubbing.languages import Languages
from txst.dubbing.lines import Line, parse_line, plain
from txst.errors import UserError

TT = "{http://www.w3.org/ns/ttml}"
DAPTM = "{http://www.w3.org/ns/ttml/profile/dapt#metadata}"
LANG = "{http://www.w3.org/XML/1998/namespace}lang"


class Dapt:
    def __init__(self, name: str, content: bytes, languages: Languages) -> None:
        try:
            self.root = etree.fromstring(content, etree.XMLParser(resolve_entities=False, no_network=True))
        except etree.XMLSyntaxError as error:
            raise UserError(f"{name}:{error.lineno or 1}: not well-formed XML: {error.msg}") from error
        if self.root.tag != f"{TT}tt" or self.root.getroottree().docinfo.doctype:
            raise UserError(f"{name}:{self.root.sourceline}: a DAPT script is a <tt> element, with no DOCTYPE.")
        self.languages, self.paragraphs = languages, []
        self.lines: list[Line] = []
        for event in self.root.iter(f"{TT}div"):
            texts = event.findall(f"{TT}p")
            sources, targets = (
                [p for p in texts if _language(p) == code] for code in (languages.source, languages.target)
            )
            if texts and not sources and not targets:
                raise UserError(
                    f'{name}:{event.sourceline}: this event has text in "{_language(texts[0])}" (xml:lang), '
                    f'and none in "{languages.source}".'
                )
            for place, paragraph in enumerate(sources):
                # Text that is shown and not spoken needs no lip sync, so it counts as OFF.
                is_seen = _inherited(paragraph, f"{DAPTM}represents").startswith("visual")
                label = "OFF" if is_seen else event.get(f"{DAPTM}onScreen", "")
                line = parse_line(_text(paragraph), label, f"{name}:{event.sourceline}")
                self.lines.append(replace(line, target=plain(_text(targets[place])) if place < len(targets) else ""))
                self.paragraphs.append(paragraph)

    def written(self, translations: Sequence[str], fits: Sequence[bool]) -> bytes:
        for paragraph, line, translation in zip(self.paragraphs, self.lines, translations, strict=True):
            if line.source and not line.target:
                event = paragraph.getparent()
                kept = {key: value for key, value in paragraph.items() if not key.endswith("}id")}
                languages = {LANG: self.languages.target, f"{DAPTM}langSrc": self.languages.source}
                last, added = event[-1], etree.SubElement(event, f"{TT}p", kept | languages)
                added.tail, last.tail = last.tail, None if (event.text or "").strip() else event.text
                etree.SubElement(added, f"{TT}span").text = translation
        return etree.tostring(self.root.getroottree(), xml_declaration=True, encoding="UTF-8")


def _inherited(element: Any, attribute: str) -> str:
    return next((node.get(attribute) for node in (element, *element.iterancestors()) if node.get(attribute)), "")


def _language(element: Any) -> str:
    return _inherited(element, LANG).lower().partition("-")[0]


def _text(element: Any) -> str:
    inner = (
        (_text(child) if child.tag == f"{TT}span" else " " * (child.tag == f"{TT}br")) + (child.tail or "")
        for child in element
    )
    return (element.text or "") + "".join(inner)
