"""The usage report's tables, which the terminal and the page share."""

from typing import NamedTuple

from txst.production.usage import Counts, Row, Usage
from txst.support.console import counted, some
from txst.support.pages import render

HEADERS = ("requests", "since before", "errors or refused", "rated bad", "rated bad before")


class Table(NamedTuple):
    title: str
    subject: str
    rows: list[Row]


def tables(usage: Usage, missing_noun: str) -> list[Table]:
    """Those that have rows."""
    every = (
        Table("Prompts that are rated badly", "prompt", usage.badly_rated),
        Table(
            f"{missing_noun.capitalize()} that the champion lacks, as guessed from the wording", "name", usage.missing
        ),
        Table("The most asked prompts", "prompt", usage.prompts),
        Table("Trained styles", "style", usage.styles),
        Table("Versions", "version", usage.versions),
    )
    return [table for table in every if table.rows]


def cells(row: Row, usage: Usage) -> tuple[str, ...]:
    """Under HEADERS."""
    failed, change = row.now.errors + row.now.refused, row.change if usage.is_comparable else ""
    return f"{row.now.requests:,}", change, f"{failed:,}" if failed else "", _rated(row.now), _rated(row.before)


def summary(usage: Usage) -> list[str]:
    def described(counts: Counts) -> str:
        rated = f"{_rated(counts)} rated bad" if counts.good + counts.bad else "no ratings"
        failed = f"{counted(counts.errors, 'error')}, {counts.refused:,} refused"
        return f"{counted(counts.requests, 'request')}, {failed}, {rated}"

    lines = [f"The last {counted(usage.days, 'day')}: {described(usage.total.now)}."]
    lines.append(f"The period before: {described(usage.total.before)}.")
    if usage.recorded_since and not usage.is_comparable:
        lines.append(f"The record starts on {usage.recorded_since:%Y-%m-%d}, too late to compare the two periods.")
    if usage.is_approximate:
        lines.append("There are so many different prompts that the counts of rare ones may be too low.")
    if usage.skipped_files:
        lines.append(f"Skipped, as damaged or from a newer txst: {some(usage.skipped_files, 3)}")
    return lines


def page(usage: Usage, missing_noun: str) -> str:
    steps = [step.before for step in usage.steps] + [step.now for step in usage.steps]
    plots = {
        "Requests": [step.requests for step in steps],
        "Errors and refusals": [step.errors + step.refused for step in steps],
        "Ratings that are bad, in percent": [round(100 * (step.bad_share or 0)) for step in steps],
    }
    first = usage.since - (usage.until - usage.since)
    parts = {"summary": summary(usage), "tables": tables(usage, missing_noun), "headers": HEADERS, "cells": cells}
    return render("production/templates/usage.html", usage=usage, first=first, plots=plots, **parts)


def _rated(counts: Counts) -> str:
    return (
        "" if counts.bad_share is None else f"{counts.bad:,} of {counts.good + counts.bad:,} ({counts.bad_share:.0%})"
    )
