"""Zips with names in a code page, or with Deflate64, which are written again as zips that `zipfile` reads rightly.

This is done once, when a zip is added. How a stored zip is read then needs no option, and no guess that may change.
"""

import codecs
import io
import shutil
import struct
import zipfile
import zlib
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

import chardet
import inflate64

from txst.data.readers.sources import READ_FAULTS, open_source
from txst.data.readers.text import encoding_named
from txst.errors import UserError, is_machines_fault
from txst.support.console import some

DEFLATE64 = 9  # the method with which Windows packs over 2 GB
UTF8_FLAG = 0x800
UNICODE_PATH = 0x7075  # the extra field in which WinZip, WinRAR and 7-Zip repeat a name in UTF-8
PACKED_CHUNK_BYTES = 4096  # Deflate64 can expand it 30,000 times
IN_MEMORY_BYTES = 32 * 2**20
WESTERN = "cp850"
CODE_PAGES = (WESTERN, "cp852", "cp857", "cp775", "cp866", "cp737", "cp862", "cp874")
CODE_PAGES_OF_EAST_ASIA = ("gb18030", "big5hkscs", "cp932", "cp949")
# --encoding may be meant for a table. Windows saves that in one code page, and a zip's names in another.
DOS_TWINS = {
    **dict.fromkeys(("cp1252", "iso8859-1", "iso8859-15", "mac-roman"), WESTERN),
    **dict.fromkeys(("cp1250", "iso8859-2"), "cp852"),
} | {"cp1251": "cp866", "cp1253": "cp737", "cp1254": "cp857", "cp1255": "cp862", "cp1257": "cp775"}
MIN_CONFIDENCE = 0.05  # a few names never reach chardet's own threshold, so a guess must lead the next one instead
MIN_LEAD = 3
WESTERN_LEAD = 1.5  # Western names, which zipfile reads by default, give way only to a guess that leads by this
WESTERN_LETTERS = frozenset("àáâãäåæçèéêëìíîïñòóôõöøùúûüÿßÀÁÄÅÆÇÈÉÍÑÓÖØÜ")


def standardise(path: Path, encoding: str | None, *, folders_matter: bool) -> list[str]:
    """Replaces the zip if it needs it, and returns remarks. If `folders_matter`, a doubt about them is an error."""
    with open_source(path), zipfile.ZipFile(path) as old:  # the first refuses a damaged or oversized archive
        members = old.infolist()
        names, remarks = _names(path.name, members, encoding, folders_matter)
        if names == [info.orig_filename for info in members] and DEFLATE64 not in {i.compress_type for i in members}:
            return remarks
        with zipfile.ZipFile(out := path.with_name(".rewritten.zip"), "w") as new:
            faults = [fault for pair in zip(members, names, strict=True) if (fault := _copy(old, *pair, new))]
    out.replace(path)
    return remarks + ([f"Unreadable in {path.name}, and so stored empty: {some(faults, 3)}"] if faults else [])


def _names(
    archive: str, members: Sequence[zipfile.ZipInfo], requested: str | None, folders_matter: bool
) -> tuple[list[str], list[str]]:
    """Each member's name, and remarks."""
    stated = [_stated_name(info) for info in members]
    raw = [name for name in stated if isinstance(name, bytes)]
    parts = dict.fromkeys(part for name in raw for part in name.split(b"/") if not part.isascii())
    encoding = _encoding_of(b" ".join(parts), requested and encoding_named(requested))
    remarks = [] if encoding == "utf-8" else [f"Read the names in {archive} as {encoding}. See --encoding if not so."]
    if not encoding:
        cause = (
            f"The names in {archive} are not Unicode, and could be read in several ways. Give --encoding: gbk or big5 "
            "for Chinese, cp932 for Japanese, cp949 for Korean, cp866 for Cyrillic, cp852 for Central European, or "
            "cp850 for Western. Or unpack it where it was made, and add the folder."
        )
        if folders_matter and not all(name.rpartition(b"/")[0].isascii() for name in raw):
            raise UserError(cause)
        encoding, remarks = "cp437", [cause]
    try:
        return [name.decode(encoding) if isinstance(name, bytes) else name for name in stated], remarks
    except UnicodeDecodeError as error:
        raise UserError(f"The names in {archive} are not in {encoding}. Give another --encoding.") from error


def _stated_name(info: zipfile.ZipInfo) -> str | bytes:
    """Bytes, if the zip does not say how they are encoded."""
    if info.flag_bits & UTF8_FLAG:
        return info.orig_filename
    raw, extra = info.orig_filename.encode("cp437"), io.BytesIO(info.extra)
    while len(header := extra.read(4)) == 4:
        kind, size = struct.unpack("<HH", header)
        field = extra.read(size)
        # The checksum shows that no later program renamed the member and left this field behind.
        if kind == UNICODE_PATH and field[:5] == struct.pack("<BI", 1, zlib.crc32(raw)) and field[5:]:
            return field[5:].decode(errors="replace")
    return info.orig_filename if raw.isascii() else raw


def _encoding_of(names: bytes, requested: str | None) -> str | None:
    """None if it is in doubt."""
    if names.decode(errors="ignore").encode() == names:  # macOS and Linux write UTF-8, and do not say so
        return "utf-8"
    if requested in DOS_TWINS:
        return chardet.detect(names, include_encodings=[DOS_TWINS[requested], requested])["encoding"] or requested
    if requested and not requested.startswith("utf"):
        return requested
    guesses = chardet.detect_all(names, ignore_threshold=True, include_encodings=CODE_PAGES + CODE_PAGES_OF_EAST_ASIA)
    scores = {codecs.lookup(guess["encoding"]).name: guess["confidence"] for guess in guesses if guess["encoding"]}
    best = max(scores.values(), default=0)
    likely = [encoding for encoding, score in scores.items() if score * MIN_LEAD >= best]
    western = names.decode(WESTERN)
    if _is_western(western) and (western == names.decode("cp852") or scores.get(WESTERN, 0) * WESTERN_LEAD >= best):
        return WESTERN
    is_clear = best >= MIN_CONFIDENCE and len({names.decode(encoding, "replace") for encoding in likely}) == 1
    return likely[0] if is_clear else None


def _is_western(text: str) -> bool:
    accents = [letter for letter in text if not letter.isascii()]
    return WESTERN_LETTERS.issuperset(accents) and 3 * len(accents) <= len(text)


def _copy(old: zipfile.ZipFile, info: zipfile.ZipInfo, name: str, new: zipfile.ZipFile) -> str | None:
    """Returns the fault of a member that cannot be read. That is left empty, so that curation rejects it."""
    header, fault = zipfile.ZipInfo(name, info.date_time), None
    header.external_attr, header.create_system = info.external_attr, info.create_system
    # Deflating a JPEG again would take most of the time, and save nothing.
    header.compress_type = zipfile.ZIP_DEFLATED if info.compress_size < 0.9 * info.file_size else zipfile.ZIP_STORED
    with SpooledTemporaryFile(IN_MEMORY_BYTES) as content:
        try:
            (_inflate64 if info.compress_type == DEFLATE64 else _read)(old, info, content)
        except READ_FAULTS as error:
            if is_machines_fault(error):
                raise
            fault = f"{name} ({'it needs a password' if info.flag_bits & 1 else 'damaged'})"
            content.seek(0)
            content.truncate()
        header.file_size = content.tell()
        content.seek(0)
        with new.open(header, "w") as member:
            shutil.copyfileobj(content, member)
    return fault


def _read(archive: zipfile.ZipFile, info: zipfile.ZipInfo, out: IO[bytes]) -> None:
    with archive.open(info) as file:
        shutil.copyfileobj(file, out)


def _inflate64(archive: zipfile.ZipFile, info: zipfile.ZipInfo, out: IO[bytes]) -> None:
    # zipfile gives the packed bytes of a member that is described as stored, and checks none that has no CRC.
    packed, inflater, checksum = copy(info), inflate64.Inflater(), 0
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, info.compress_size
    del packed.CRC
    with archive.open(packed) as file:
        while out.tell() <= info.file_size and (chunk := file.read(PACKED_CHUNK_BYTES)):
            try:
                out.write(content := inflater.inflate(chunk))
            except ValueError as error:
                raise zipfile.BadZipFile(str(error)) from error
            checksum = zlib.crc32(content, checksum)
    if (out.tell(), checksum) != (info.file_size, info.CRC):
        raise zipfile.BadZipFile("its size or its checksum is wrong")
