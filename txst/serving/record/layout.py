"""The record's stored format: gzipped JSON lines in MODEL/DAY/HOUR/NAME.jsonl.gz, by UTC.

Each file has one writer, which replaces it with a longer one for each batch. So replicas need no lock, a request is
readable within seconds, and a busy month is thousands of files rather than millions.
"""

import re
import uuid
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Literal, NotRequired, TypedDict

from txst.ops.dvc.storage import Store, StoredFile

FORMAT = 1
MAX_PROMPTS, MAX_PROMPT_CHARACTERS = 16, 300  # CLIP reads about that much

Side = Literal["champion", "canary"]
Rating = Literal["good", "bad"]

_HOUR = "%Y-%m-%d/%H"
_FILE = re.compile(r"(\d{4}-\d\d-\d\d/\d\d)/[0-9a-f]{32}\.jsonl\.gz(\.[0-9a-f]+\.partial)?")


class Entry(TypedDict):
    """One line. A rating is a copy of its request's line with `rating` added, so that reading needs no join."""

    format: int
    time: str  # when the request was answered
    id: str
    route: str
    status: int
    seconds: float
    version: int | None
    styles: list[str]  # the trained styles that it asked for
    side: NotRequired[Side]  # only if a canary's split chose its version
    caller: NotRequired[int]  # with `side`, for a caller with a key: a 32-bit hash, which differs for each canary
    prompts: NotRequired[list[str]]  # its free texts, which the log leaves out
    rating: NotRequired[Rating]


class RecordStore:
    """The files of one model's record."""

    def __init__(self, url: str, model: str) -> None:
        top = Store.at(url)
        self.store = Store(top.fs, top.path(model))

    def files(self, since: datetime, *, only_that_hour: bool = False) -> list[StoredFile]:
        """Those begun in the hour of `since` or later, in the order of their hours."""
        hour = hour_of(since)
        found = ((file, _FILE.fullmatch(file.name)) for file in self.store.files(hour if only_that_hour else ""))
        return [file for file, match in found if match and match[1] >= hour and not match[2]]

    def expire(self, days: float) -> None:
        """Deletes only files that a server wrote, so the place may hold others."""
        last = hour_of(datetime.now(UTC) - timedelta(days=days))
        old = {file.name: match[1] for file in self.store.files() if (match := _FILE.fullmatch(file.name))}
        old = {name: hour for name, hour in old.items() if hour < last}
        self.store.delete_files(list(old))
        if not self.store.fs.async_impl:  # a bucket has no folders
            for folder in (*set(old.values()), *{hour.partition("/")[0] for hour in old.values()}):
                with suppress(OSError):  # it is not empty
                    self.store.fs.rmdir(self.store.path(folder))


def hour_of(time: datetime) -> str:
    return time.astimezone(UTC).strftime(_HOUR)


def hour_begun(file: StoredFile) -> datetime:
    return datetime.strptime(file.name.rpartition("/")[0], _HOUR).replace(tzinfo=UTC)


def new_file(time: datetime) -> str:
    return f"{hour_of(time)}/{uuid.uuid4().hex}.jsonl.gz"


def kept_prompts(prompts: list[str]) -> list[str]:
    """Each on one line, shortened, and without half of a surrogate pair, which no reader of JSON lines accepts."""
    texts = (" ".join(text[:MAX_PROMPT_CHARACTERS].encode(errors="replace").decode().split()) for text in prompts)
    return list(dict.fromkeys(filter(None, texts)))[:MAX_PROMPTS]
