"""`txst usage`: what callers asked for and how they rated it, in the last period and the one before."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from txst.production.reading import Reader

MOST_PROMPTS = 200_000  # different ones; beyond three times this, the rarest are forgotten, which bounds the memory
SEARCHED_PROMPTS = 50_000  # the most frequent ones are searched for missing classes
PROMPT_ID_LENGTH = 12

KINDS = ("requests", "errors", "refused", "good", "bad")
COUNTS = [f"{period}_{kind}" for period in ("now", "before") for kind in KINDS]

MissingClasses = Callable[[Sequence[str]], list[list[str]]]


class Counts(BaseModel):
    requests: int
    errors: int  # status 500 or more
    refused: int  # status 400 to 499
    good: int
    bad: int

    @property
    def bad_share(self) -> float | None:
        return self.bad / (self.good + self.bad) if self.good + self.bad else None


class Row(BaseModel):
    name: str
    now: Counts
    before: Counts
    id: str | None = None  # of a prompt, for `txst usage adopt`

    @property
    def change(self) -> str:
        now, before = self.now.requests, self.before.requests
        return f"{now / before - 1:+.0%}" if before else "new" if now else ""


class Usage(BaseModel):
    format: Literal[1] = 1
    model: str
    days: int
    since: datetime
    until: datetime
    recorded_since: datetime | None
    total: Row
    badly_rated: list[Row]  # free-text prompts, the most surely bad first
    prompts: list[Row]
    styles: list[Row]
    missing: list[Row]  # classes that prompts name, and the champion lacks
    versions: list[Row]
    steps: list[Row]  # hours or days, named by their start; `before` is the same step of the period before
    is_approximate: bool  # there were so many different prompts that rare ones are undercounted
    skipped_files: list[str]

    @property
    def is_comparable(self) -> bool:
        """Whether the record covers all of the period before. Against a part of it, everything would seem to grow."""
        return self.recorded_since is not None and self.recorded_since <= self.since - (self.until - self.since)


class Tally:
    """Sums of COUNTS by a text. Texts that differ only in case are one, shown with their capitals."""

    def __init__(self) -> None:
        self._parts = [pa.table(dict.fromkeys(("key", "name"), pa.array([], pa.string())) | _no_counts())]
        self.has_forgotten = False

    def add(self, names: pa.Array, counts: pa.Table) -> None:
        spellings = _summed(counts.append_column("name", names).filter(names.is_valid()), "name")
        spellings = spellings.set_column(0, "name", spellings["name"].cast(pa.string()))
        self._parts.append(spellings.add_column(0, "key", pc.utf8_lower(spellings["name"])))
        if sum(map(len, self._parts)) > 3 * MOST_PROMPTS:
            self._parts = [merged := self._merged()]
            if len(merged) > MOST_PROMPTS:
                # A prompt that was rated badly outlasts one that was only asked for a few times.
                requests, bad = (
                    pc.add(merged[f"now_{kind}"], merged[f"before_{kind}"]) for kind in ("requests", "bad")
                )
                weights = requests.to_numpy() + 10 * bad.to_numpy()
                self._parts, self.has_forgotten = (
                    [merged.take(np.argpartition(-weights, MOST_PROMPTS)[:MOST_PROMPTS])],
                    True,
                )

    def add_lists(self, lists: pa.Array, counts: pa.Table) -> None:
        self.add(pc.list_flatten(lists), counts.take(pc.list_parent_indices(lists)))

    def frame(self) -> pd.DataFrame:
        """The most asked for first."""
        order = [("now_requests", "descending"), ("before_requests", "descending"), ("key", "ascending")]
        return self._merged().sort_by(order).drop_columns("key").to_pandas()

    def _merged(self) -> pa.Table:
        return _summed(pa.concat_tables(self._parts), "key", ("name", "min"))


@dataclass(frozen=True)
class Period:
    until: datetime
    days: int

    @property
    def length(self) -> timedelta:
        return timedelta(days=self.days)

    @property
    def step(self) -> timedelta:
        return timedelta(hours=1) if self.days < 3 else timedelta(days=1)


def summarise(reader: Reader, model: str, days: int, top: int, missing_classes: MissingClasses | None) -> Usage:
    period = Period(datetime.now(UTC), days)
    since, steps = period.until - period.length, period.length // period.step
    tallies = {name: Tally() for name in ("prompts", "styles", "version", "step")}
    for part in reader.parts(since - period.length, ("status", "version", "styles", "prompts")):
        # A replica's clock may be ahead of this one.
        offsets = (part["time"].to_numpy() - np.datetime64(since.replace(tzinfo=None))) / np.timedelta64(period.step)
        places = np.floor(offsets).astype(np.int64).clip(-steps, steps - 1)
        counts = _counts(part, is_now=places >= 0)
        tallies["step"].add(pa.array(places % steps), counts)
        tallies["version"].add(part["version"].combine_chunks(), counts)
        for name in ("prompts", "styles"):
            tallies[name].add_lists(part[name].combine_chunks(), counts)
    prompts, by_step = tallies["prompts"].frame(), tallies["step"].frame().set_index("name")
    by_step = by_step.reindex(list(map(str, range(steps))), fill_value=0)
    by_step["name"] = [(since + place * period.step).isoformat(timespec="minutes") for place in range(steps)]
    return Usage(
        model=model,
        days=days,
        since=since,
        until=period.until,
        recorded_since=reader.first_hour,
        total=_rows(by_step[COUNTS].sum().to_frame().T.assign(name="all"))[0],
        badly_rated=_rows(_worst(prompts).head(top), with_ids=True),
        prompts=_rows(prompts.head(top), with_ids=True),
        styles=_rows(tallies["styles"].frame().head(top)),
        missing=_rows(_missing(prompts.head(SEARCHED_PROMPTS), missing_classes).head(top)) if missing_classes else [],
        versions=_rows(tallies["version"].frame()),
        steps=_rows(by_step),
        is_approximate=tallies["prompts"].has_forgotten,
        skipped_files=sorted(reader.skipped),
    )


def prompt_id(prompt: str) -> str:
    """A person picks a prompt by this, so that a stranger's text need not be pasted into a shell."""
    return hashlib.sha256(prompt.lower().encode()).hexdigest()[:PROMPT_ID_LENGTH]


def prompts_by_id(reader: Reader, ids: set[str]) -> dict[str, str]:
    """Those of `ids` that the record has."""
    found: dict[str, str] = {}
    for part in reader.parts(datetime.fromtimestamp(0, UTC), ("prompts",)):
        for text in pc.unique(pc.list_flatten(part["prompts"])).to_pylist():
            if (key := prompt_id(text)) in ids:
                found[key] = min(text, found.get(key, text))
    return found


def _counts(part: pa.Table, is_now: np.ndarray) -> pa.Table:
    """Each line's 0 or 1 in each of COUNTS."""
    status, is_request = part["status"].fill_null(0).to_numpy(), part["rating"].is_null().to_numpy()
    kinds = {"requests": is_request, "errors": status >= 500, "refused": (status >= 400) & (status < 500)}
    kinds |= {rating: pc.equal(part["rating"], rating).fill_null(False).to_numpy() for rating in ("good", "bad")}
    columns = [(kinds[kind] & period).view(np.int8) for period in (is_now, ~is_now) for kind in KINDS]
    return pa.table(columns, COUNTS)


def _no_counts() -> dict[str, pa.Array]:
    return dict.fromkeys(COUNTS, pa.array([], pa.int64()))


def _summed(table: pa.Table, key: str, *others: tuple[str, str]) -> pa.Table:
    """Has the columns `key`, `others` and COUNTS, in that order."""
    wanted = [*others, *((name, "sum") for name in COUNTS)]
    sums = table.group_by(key, use_threads=False).aggregate(wanted)
    return pa.table({key: sums[key]} | {name: sums[f"{name}_{function}"] for name, function in wanted})


def _worst(prompts: pd.DataFrame) -> pd.DataFrame:
    """By the lower end of Wilson's 95% interval, so that one bad rating of one does not outrank 30 of 40."""
    rated, z = prompts[prompts["now_bad"] > 0], 1.96
    bad, count = rated["now_bad"], rated["now_bad"] + rated["now_good"]
    lowest = (bad + z**2 / 2 - z * np.sqrt(bad * (count - bad) / count + z**2 / 4)) / (count + z**2)
    return rated.loc[lowest.sort_values(ascending=False, kind="stable").index]


def _missing(prompts: pd.DataFrame, missing_classes: MissingClasses) -> pd.DataFrame:
    names = pd.Series(missing_classes(list(prompts["name"])), prompts.index, object)
    sums = prompts.assign(name=names).explode("name").groupby("name", as_index=False).sum()
    return sums.sort_values(["now_requests", "before_requests"], ascending=False, kind="stable")


def _rows(frame: pd.DataFrame, *, with_ids: bool = False) -> list[Row]:
    return [
        Row(
            name=row["name"],
            now=Counts(**{kind: row[f"now_{kind}"] for kind in KINDS}),
            before=Counts(**{kind: row[f"before_{kind}"] for kind in KINDS}),
            id=prompt_id(row["name"]) if with_ids else None,
        )
        for row in frame.to_dict("records")
    ]
