"""Counting what the record says of a canary and of the champion beside it."""

from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from txst.ops.mlflow.servable import Canary
from txst.ops.workspace.config import CanaryRules
from txst.production.reading import Reader
from txst.production.sequential import SECONDS, Rate, Side
from txst.serving.guard import CLIENT_GONE


def evidence_on(canary: Canary, reader: Reader, rules: CanaryRules) -> tuple[Side, Side]:
    """The canary's side and the champion's. Only requests whose version the split chose are a fair comparison."""
    columns = ("status", "version", "seconds", "side", "caller")
    frames = [
        part.filter(pc.field("side").is_valid())
        .select(["time", "rating", *columns])
        .to_pandas(strings_to_categorical=True)
        .assign(is_rating=lambda lines: lines["rating"].notna(), is_bad=lambda lines: lines["rating"] == "bad")
        .assign(is_canary=lambda lines: lines["side"] == "canary")
        .drop(columns=["rating", "side"])
        for part in reader.parts(datetime.fromisoformat(canary.since), columns)
    ]
    if not frames:
        nothing = Side(Rate(0, 0), Rate(0, 0), [Rate(0, 0)] * len(SECONDS))
        return nothing, nothing
    lines = pd.concat(frames, ignore_index=True).sort_values("time", kind="stable")
    return (
        _side(lines[lines["is_canary"] & (lines["version"] == canary.version)], rules.max_slowdown),
        _side(lines[~lines["is_canary"] & (lines["version"] == canary.champion)], 1),
    )


def _side(lines: pd.DataFrame, slowdown: float) -> Side:
    requests, ratings = lines[~lines["is_rating"]], _first_of_each_caller(lines[lines["is_rating"]])
    # A caller who gave up waiting is part of the latency, or a canary that hangs would look fast.
    timed = _first_of_each_caller(requests[requests["status"].isin((200, CLIENT_GONE))])["seconds"].to_numpy()
    return Side(
        errors=Rate(int((requests["status"] >= 500).sum()), len(requests)),
        bad_ratings=Rate(int(ratings["is_bad"].sum()), len(ratings)),
        slow=[Rate(int((timed > slowdown * limit).sum()), len(timed)) for limit in SECONDS],
        median_seconds=float(np.median(timed)) if len(timed) else None,
    )


def _first_of_each_caller(lines: pd.DataFrame) -> pd.DataFrame:
    """A key puts all its requests on one side, so one harsh rater, or one with huge photos, is one observation."""
    return lines[lines["caller"].isna() | ~lines["caller"].duplicated()]
