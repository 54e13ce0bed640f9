"""What a picture's file says of its making: the model, the request, and the photo's author, copyright and resolution.

Nothing else of the photo's metadata is copied, so its location cannot leak. The prompt is never written.
"""

import json
import re
import struct
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from PIL import ExifTags, Image, IptcImagePlugin, PngImagePlugin

from txst.errors import UserError
from txst.ops import checksums

FORMAT = "1"
# IPTC's term for a picture that a generative model has altered. `trainedAlgorithmicMedia` is for one made from nothing.
SOURCE_TYPE = "http://cv.iptc.org/newscodes/digitalsourcetype/compositeWithTrainedAlgorithmicMedia"
NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "Iptc4xmpExt": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "txst": "urn:txst:provenance#",
}
MAX_XMP_BYTES = 2_000_000
MAX_AUTHORS, MAX_NAME, MAX_NOTICE = 20, 250, 4000  # so that all of it, escaped, fits in JPEG's segment of 64 kB
IPTC_AUTHOR, IPTC_COPYRIGHT = (2, 80), (2, 116)

_DAMAGE = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    LookupError,
    TypeError,
    ArithmeticError,
    struct.error,
)


@dataclass(frozen=True)
class Provenance:
    """What made a picture.

    Give it to the `Stylizer`, which marks all that it paints. `Job.paint` then adds the current `request_id()`:

        stylizer = Stylizer(start_engine(folder), version, Provenance.of_model(folder, model_name))

    For any other picture, `marked(picture, provenance, photo)` returns one whose `save` writes it, as does
    `write_image`.
    """

    model: str | None  # the registered model's name
    version: int | None
    request_id: str | None = None
    checksum: str | None = None  # of the version's files. A name and a number may also be another registry's.

    @classmethod
    def of_model(cls, folder: Path, name: str | None = None) -> Self:
        """From a model's or an export's files. Those that an earlier release registered lack the name, so give it."""
        stamp = json.loads(path.read_bytes()) if (path := folder / checksums.STAMP).is_file() else {}
        # An export has checksums of its own, which no registry knows, so its stamp has those of its version.
        is_as_registered = (folder / checksums.FILE).is_file() and not (folder / "styles.json").is_file()
        checksum = checksums.sha256_of(folder / checksums.FILE) if is_as_registered else stamp.get("checksum")
        return cls(stamp.get("model", name), stamp.get("version"), checksum=checksum)


@dataclass(frozen=True)
class Credits:
    authors: list[str] = field(default_factory=list)
    copyright: str = ""
    dpi: tuple[float, float] | None = None


class Picture(Image.Image):
    """An image whose `save` writes the metadata in its `info`. Pillow's own writes only what it is passed."""

    def save(self, fp: Any, format: str | None = None, **params: Any) -> None:
        super().save(fp, format, **save_options(self.info, params))


def marked(picture: Image.Image, provenance: Provenance, photo: Image.Image) -> Image.Image:
    """Changes `picture` in place, and returns it. Its pixels stay as they are."""
    credits, exif = credits_of(photo), Image.Exif()
    for tag, text in ((ExifTags.Base.Artist, "; ".join(credits.authors)), (ExifTags.Base.Copyright, credits.copyright)):
        if text:
            exif[tag] = text.encode()  # given a string, Pillow would replace all but ASCII
    picture.info = {"xmp": _packet(provenance, credits)}
    if credits.dpi:
        picture.info["dpi"] = credits.dpi
        exif[ExifTags.Base.XResolution], exif[ExifTags.Base.YResolution] = credits.dpi  # WebP has no other place
        exif[ExifTags.Base.ResolutionUnit] = 2
    if exif:
        picture.info["exif"] = exif.tobytes()
    picture.__class__ = Picture
    return picture


def save_options(info: dict[Any, Any], given: dict[str, Any], software: str | None = None) -> dict[str, Any]:
    """The arguments with which `Image.save` writes a marked picture's `info`, in any format. Those `given` prevail."""
    options = {name: info[name] for name in ("xmp", "exif", "dpi") if name in info}
    (exif := Image.Exif()).load(options.get("exif", b""))
    tags = {tag: value.encode("latin-1") if isinstance(value, str) else value for tag, value in exif.items()}
    if software:
        tags[ExifTags.Base.Software] = software
        exif.update(tags)
        options["exif"] = exif.tobytes()
    if xmp := options.get("xmp"):
        (chunks := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", xmp)
        options["pnginfo"] = chunks
        if "exif" not in given:  # for a TIFF, Pillow takes one or the other
            options["tiffinfo"] = tags | {ExifTags.Base.XMLPacket: xmp}
    return options | given


def provenance_in(image: Image.Image | str) -> Provenance | None:
    """What the file claims, which anyone may have written. None if it makes no claim. A text is a video's comment."""
    xmp = _parsed_xmp(image)
    found = {name: "".join(_values(xmp, "txst", name)[:1]) for name in ("Format", "Model", "Version", "RequestID")}
    if not found["Format"]:
        return None
    if found["Format"] != FORMAT:
        raise UserError("its provenance is in a format that this txst does not know. Upgrade txst.")
    checksum = "".join(_values(xmp, "txst", "Checksum")[:1])
    if not re.fullmatch(r"[0-9]{0,9}", found["Version"]) or not re.fullmatch(r"([0-9a-f]{64})?", checksum):
        raise UserError("its provenance is damaged. Ask for the file as txst wrote it.")
    model, request = (_cleaned(found[name], MAX_NAME) or None for name in ("Model", "RequestID"))
    return Provenance(model, int(found["Version"] or 0) or None, request, checksum or None)


def xmp_of(provenance: Provenance) -> str:
    """For a video's comment."""
    return _packet(provenance, Credits()).decode()


def credits_of(photo: Image.Image) -> Credits:
    """From the first of XMP, IPTC, EXIF and PNG's text that has each. Damaged metadata counts as none."""
    xmp, exif, iptc = _parsed_xmp(photo), dict[int, Any](), dict[tuple[int, int], Any]()
    with suppress(*_DAMAGE):
        exif = dict(photo.getexif())
    with suppress(*_DAMAGE):
        iptc = IptcImagePlugin.getiptcinfo(photo) or {}  # type: ignore[arg-type]  # None for an image with no file

    def first(name: str, record: tuple[int, int], tag: int, key: str, length: int) -> list[str]:
        for found in (_values(xmp, "dc", name), iptc.get(record), exif.get(tag), photo.info.get(key)):
            values = found[:MAX_AUTHORS] if isinstance(found, list) else [found]
            if texts := [text for value in values if (text := _cleaned(value, length))]:
                return texts
        return []

    authors = first("creator", IPTC_AUTHOR, ExifTags.Base.Artist, "Author", MAX_NAME)
    notices = first("rights", IPTC_COPYRIGHT, ExifTags.Base.Copyright, "Copyright", MAX_NOTICE)
    return Credits(authors, "".join(notices[:1]), _dpi(photo, exif))


def _dpi(photo: Image.Image, exif: dict[int, Any]) -> tuple[float, float] | None:
    with suppress(*_DAMAGE):
        across, down = map(float, photo.info.get("dpi") or _dpi_in(exif))
        if all(1 < value < 65_535 for value in (across, down)):  # Pillow gives 1 for a TIFF that states none
            return (down, across) if exif.get(ExifTags.Base.Orientation) in (5, 6, 7, 8) else (across, down)
    return None


def _dpi_in(exif: dict[int, Any]) -> list[float]:
    units_per_inch = {2: 1, 3: 2.54}[exif.get(ExifTags.Base.ResolutionUnit, 2)]
    return [exif[tag] * units_per_inch for tag in (ExifTags.Base.XResolution, ExifTags.Base.YResolution)]


def _cleaned(value: object, length: int) -> str:
    """Text that XML can hold. Cameras and editors write UTF-8 where Pillow assumes Latin-1."""
    text = value.decode("latin-1") if isinstance(value, bytes) else value if isinstance(value, str) else ""
    with suppress(UnicodeError):
        text = text.encode("latin-1").decode()
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", text[:length]).strip()


def _parsed_xmp(image: Image.Image | str) -> ElementTree.Element | None:
    # Pillow cannot write a GIF's XMP, so that is kept in its comment.
    packet = image.encode() if isinstance(image, str) else image.info.get("comment" if image.format == "GIF" else "xmp")
    if not isinstance(packet, bytes) or len(packet) > MAX_XMP_BYTES:
        return None
    text = packet.decode(errors="replace").replace("\0", "").strip()
    with suppress(ElementTree.ParseError, ValueError):
        # XMP has no DTD, and only a DTD can declare entities that expand without end or name other files.
        return None if "<!DOCTYPE" in text else ElementTree.fromstring(text)
    return None


def _values(xmp: ElementTree.Element | None, prefix: str, name: str) -> list[str]:
    """A property's value, or those of its list. Editors write a simple one as an element or as an attribute."""
    key, rdf = f"{{{NAMESPACES[prefix]}}}{name}", f"{{{NAMESPACES['rdf']}}}"
    for top in xmp.iter(f"{rdf}RDF") if xmp is not None else ():
        for description in top:
            if key in description.attrib:
                return [description.attrib[key]]
            if (element := description.find(key)) is not None:
                return [(item.text or "").strip() for item in list(element.iter(f"{rdf}li")) or [element]]
    return []


def _packet(provenance: Provenance, credits: Credits) -> bytes:
    simple = {
        "Iptc4xmpExt:DigitalSourceType": SOURCE_TYPE,
        "txst:Format": FORMAT,
        "txst:Model": provenance.model,
        "txst:Version": provenance.version,
        "txst:Checksum": provenance.checksum,
        "txst:RequestID": provenance.request_id,
    }
    values = {name: escape(_cleaned(str(value), MAX_NAME)) for name, value in simple.items() if value}
    if credits.authors:
        items = "".join(f"<rdf:li>{escape(author)}</rdf:li>" for author in credits.authors)
        values["dc:creator"] = f"<rdf:Seq>{items}</rdf:Seq>"
    if credits.copyright:
        values["dc:rights"] = f'<rdf:Alt><rdf:li xml:lang="x-default">{escape(credits.copyright)}</rdf:li></rdf:Alt>'
    declarations = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in NAMESPACES.items())
    properties = "".join(f"<{name}>{value}</{name}>" for name, value in values.items())
    return (
        '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
        f'<rdf:RDF {declarations}><rdf:Description rdf:about="">{properties}</rdf:Description></rdf:RDF>'
        '</x:xmpmeta><?xpacket end="w"?>'
    ).encode()
