"""From bytes to text. chardet names the encoding, and a file whose encoding is in doubt is refused."""

import codecs
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import chardet

from txst.errors import UserError

MIN_CONFIDENCE = 0.2  # chardet's own threshold; its wrong guesses on tables of names were all under 0.05

Opener = Callable[[], io.TextIOWrapper]


@dataclass
class Decoder:
    encoding: str | None = None  # --encoding, for the files that are not Unicode
    assumed: Sequence[str] = ()  # the encodings to choose among for a file that is already stored, and must open
    remarks: dict[str, str] = field(default_factory=dict)  # by file

    def text(self, name: str, content: bytes) -> str:
        """Line ends stay as they are."""
        return self.opener(name, content)().read()

    def opener(self, name: str, content: bytes) -> Opener:
        """For reading a large file several times, without holding it as text."""
        encoding = self._encoding_of(name, content)
        # The detector names plain ASCII by its superset, which is nothing to remark on.
        is_utf8 = encoding in ("ascii", "utf-8", "utf-8-sig") or (encoding == "cp1252" and content.isascii())
        encoding = "utf-8-sig" if is_utf8 else encoding
        _require_decodable(name, content, encoding)
        if not is_utf8:
            self.remarks[name] = f"Read {name} as {encoding}."
        return lambda: io.TextIOWrapper(io.BytesIO(content), encoding, newline="")

    def _encoding_of(self, name: str, content: bytes) -> str:
        detect = partial(chardet.detect, content, max_bytes=len(content) + 1)
        detected = detect(prefer_superset=True, exclude_encodings=["utf-7"])
        guess = codecs.lookup(detected["encoding"] or "utf-8").name
        requested = self.encoding and encoding_named(self.encoding)
        if detected["encoding"] and guess.startswith(("ascii", "utf")):
            return guess
        if requested or not detected["encoding"]:
            return requested or guess
        _refuse_mixed(name, content)
        if detected["confidence"] >= MIN_CONFIDENCE:
            return guess
        if self.assumed:
            candidates = [*self.assumed, *([] if b"\n" in content else ["mac-roman"])]  # old Macs end lines in CR
            detected = detect(include_encodings=candidates)
            return codecs.lookup(detected["encoding"] or guess).name
        raise UserError(
            f"{name} is not Unicode, and its letters could be read in several ways. Save it as UTF-8, or give "
            "--encoding: cp1252 for Western Windows, cp1250 for Central European, cp1251 for Cyrillic, or mac-roman."
        )


def encoding_named(name: str) -> str:
    """Python's name for what was given as --encoding."""
    try:
        b"?".decode(name, "ignore")  # which refuses codecs such as zlib, that are not for text
        return codecs.lookup(name).name
    except (LookupError, ValueError) as error:
        raise UserError(f'"{name}" is no known encoding. Give one such as cp1252 or cp1251.') from error


def _require_decodable(name: str, content: bytes, encoding: str, cause: str = "") -> None:
    decoder, line, step = codecs.getincrementaldecoder(encoding)(), 1, 2**20
    for start in range(0, len(content), step):
        try:
            line += decoder.decode(content[start : start + step], start + step >= len(content)).count("\n")
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(error.encoding, "replace").count("\n")
            cause = cause or f"It is cut short or damaged, or not in {encoding.removesuffix('-sig')}"
            raise UserError(
                f"{name}:{line}: this line does not decode. {cause}. Save the file as UTF-8, or give --encoding."
            ) from None


def _refuse_mixed(name: str, content: bytes) -> None:
    """One stray byte makes a UTF-8 file pass for another encoding, in which all its other lines would be garbled."""
    start = match.start() if (match := re.search(rb"[\x80-\xff]", content)) else 0
    accents = re.findall(r"[^\x00-\x7f]", content[start : start + 2**20].decode(errors="replace"))
    if 2 * accents.count("\ufffd") <= len(accents):
        _require_decodable(name, content, "utf-8", "Other lines are UTF-8, and this one is not")
