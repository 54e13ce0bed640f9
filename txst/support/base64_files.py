"""A file inside a request, as browsers and clients write it."""

import base64
import re
from urllib.parse import unquote_to_bytes

_DATA_URL = re.compile(rb"\s*data:[^,]{0,500},", re.IGNORECASE)
_BASE64 = re.compile(rb"[\w+/=\s-]+")
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
SHORTEST_IN_BYTES = 40  # no picture is shorter in base64


def file_in(content: str | bytes) -> bytes:
    """Text is a data: URL, or base64 in either alphabet, padded or not. Bytes are the file, or such a text."""
    text = content.encode(errors="replace") if isinstance(content, str) else content
    if header := _DATA_URL.match(text):
        text = unquote_to_bytes(text[header.end() :])
        if not header[0].lower().endswith(b";base64,"):
            return text
    elif isinstance(content, bytes) and (len(content) < SHORTEST_IN_BYTES or not _BASE64.fullmatch(content)):
        return content
    elif re.match(rb"\s*\w{1,10}://", text):
        raise ValueError("it is an address, and the server fetches none")
    try:
        return base64.b64decode(text.translate(_URL_SAFE) + b"==")
    except ValueError:
        raise ValueError("it is not base64, or is cut short") from None
