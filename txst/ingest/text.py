"""From bytes to text. chardet names the encoding, and the user is told of any but UTF-8."""

import codecs
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import chardet

from txst.errors import UserError

UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
WESTERN = ("cp1252",)
# With all that chardet knows, it takes a short Western text for Thai or Baltic too often.
COMMON = (*WESTERN, "cp1250", "cp1251", "cp1253", "cp1255", "cp1256", "koi8-r", "cp932", "gb18030", "cp949")


@dataclass
class Decoder:
    encoding: str | None = None  # --encoding, for the files that are not Unicode
    likely: Sequence[str] = COMMON  # without that
    remarks: dict[str, str] = field(default_factory=dict)  # by file

    def text(self, name: str, content: bytes) -> str:
        """Line ends stay as they are."""
        return self.opener(name, content)().read()

    def opener(self, name: str, content: bytes) -> "Opener":
        """For reading a large file several times, without holding it as text."""
        old_mac = () if b"\n" in content else ("mac-roman",)
        candidates = (*UNICODE, *([self.encoding] if self.encoding else [*self.likely, *old_mac]))
        try:
            found = chardet.detect(
                content, max_bytes=len(content) + 1, include_encodings=candidates, no_match_encoding="utf-8"
            )
        except ValueError as error:
            raise UserError(f'"{self.encoding}" is no known encoding. Give one such as cp1252 or cp1251.') from error
        encoding = codecs.lookup(found["encoding"] or self.encoding or "utf-8").name
        is_utf8 = encoding in ("ascii", "utf-8", "utf-8-sig")
        opener = Opener(content, "utf-8-sig" if is_utf8 else encoding)
        _require_decodable(name, content, opener.encoding)
        if not is_utf8:
            if not self.encoding and not encoding.startswith("utf"):
                _refuse_mixed(name, content)
            hint = "" if self.encoding or encoding.startswith("utf") else " If its letters are wrong, give --encoding."
            self.remarks[name] = f"Read {name} as {encoding}.{hint}"
        return opener


@dataclass(frozen=True)
class Opener:
    content: bytes
    encoding: str

    def __call__(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self.content), self.encoding, newline="")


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
    start = found.start() if (found := re.search(rb"[\x80-\xff]", content)) else 0
    accents = re.findall(r"[^\x00-\x7f]", content[start : start + 2**20].decode(errors="replace"))
    if 2 * accents.count("\ufffd") <= len(accents):
        _require_decodable(name, content, "utf-8", "Other lines are UTF-8, and this one is not")
