"""Writing and reading the record, and what is made of it."""

import gzip
import json
import threading
from datetime import UTC, datetime, timedelta

import pytest

from tests.servers import wait_until
from txst.ops.mlflow.servable import Canary
from txst.ops.workspace.config import CanaryRules
from txst.production import reading, usage, usage_report
from txst.production.evidence import evidence_on
from txst.production.reading import Reader
from txst.serving.metrics import Metrics
from txst.serving.record import recorder
from txst.serving.record.layout import RecordStore, new_file
from txst.style.serving.missing_artists import missing_artists


@pytest.fixture
def record(tmp_path):
    return RecordStore(str(tmp_path), "txst")


def line(name, days_ago=0.0, **fields):
    time = (datetime.now(UTC) - timedelta(days=days_ago)).isoformat(timespec="milliseconds")
    return {"format": 1, "time": time, "id": name, "status": 200, "seconds": 0.2, "version": 1, "styles": []} | fields


def write(record, *lines):
    name = new_file(datetime.fromisoformat(lines[0]["time"]))
    record.store.write(name, gzip.compress("\n".join(map(json.dumps, lines)).encode()))
    return name


def test_usage_compares_two_periods_and_counts_a_rating_once(record, monkeypatch):
    monkeypatch.setattr(reading, "PART_BYTES", 1)  # each file is a part of its own
    write(record, line("too old", 15, prompts=["neon"]))
    write(record, line("a", 8, prompts=["neon"], styles=["Monet"]), line("b", 8, prompts=["by Hokusai"]))
    asked = line("c", 1, prompts=["Neon"], version=2)
    write(record, asked, asked | {"rating": "bad"}, line("d", 1, prompts=["neon"], status=500, version=2))
    write(record, asked | {"rating": "bad"})
    write(record, line("e", prompts=["hokusai", "by Monet"], status=400), line("f", status=429, version=None))
    later = write(record, line("g", format=2))
    record.store.write(damaged := new_file(datetime.now(UTC)), b"\x1f\x8b no gzip")

    report = usage.summarise(Reader(record), "txst", 7, 10, lambda texts: missing_artists(texts, ["Claude Monet"]))
    assert report.total.now.model_dump() == {"requests": 4, "errors": 1, "refused": 2, "good": 0, "bad": 1}
    assert [(row.name, row.now.requests, row.change) for row in report.badly_rated] == [("Neon", 2, "+100%")]
    assert [(row.name, row.now.requests, row.before.requests) for row in report.missing] == [
        ("Katsushika Hokusai", 1, 1)
    ]
    assert [(row.name, row.change) for row in (*report.styles, *report.versions)] == [
        *(("Monet", "-100%"), ("2", "new"), ("1", "-50%"))
    ]
    assert [step.now.requests for step in report.steps] == [0, 0, 0, 0, 0, 2, 2]
    assert report.skipped_files == sorted([later, damaged])
    assert usage.prompts_by_id(Reader(record), {report.badly_rated[0].id, "0" * 12}) == {report.prompts[0].id: "Neon"}


def test_a_period_that_has_partly_expired_is_not_compared(record):
    for day in range(30):
        write(record, line(str(day), day + 0.5, prompts=["neon"]))
    for days, change in ((14, "+0%"), (28, "")):
        report = usage.summarise(Reader(record), "txst", days, 10, None)
        assert usage_report.cells(report.prompts[0], report)[:2] == (str(days), change)
        assert ("too late to compare" in usage_report.page(report, "artists")) == (days == 28)


def test_an_empty_record_gives_an_empty_report(record):
    report = usage.summarise(Reader(record), "txst", 1, 10, lambda texts: missing_artists(texts, []))
    assert (report.total.now.requests, len(report.steps), usage_report.tables(report, "artists")) == (0, 24, [])
    assert "0 requests" in usage_report.page(report, "artists")


def test_with_too_many_prompts_only_the_rare_ones_are_forgotten(record, monkeypatch):
    monkeypatch.setattr(usage, "MOST_PROMPTS", 5)
    rated = line("r", prompts=["ugly"])
    rare = [line(str(n), prompts=[f"rare {n}", "common"]) for n in range(30)]
    write(record, *rare, rated, rated | {"rating": "bad"})
    report = usage.summarise(Reader(record), "txst", 7, 100, None)
    assert (report.is_approximate, len(report.prompts), report.badly_rated[0].name) == (True, 5, "ugly")
    assert (report.prompts[0].name, report.prompts[0].now.requests) == ("common", 30)


def test_evidence_has_only_the_splits_requests_and_each_caller_once(record):
    since, ours = line("", 0.5)["time"], {"side": "canary", "version": 2}
    harsh = [line(f"h{n}", **ours, caller=7, seconds=9) for n in range(5)]
    write(record, line("before it began", 0.51, **ours), line("an approver's", version=2, status=500))
    write(record, *harsh, *(one | {"rating": "bad"} for one in harsh), line("k", **ours, status=500))
    write(record, line("x", side="champion"), line("y", side="champion", status=499, seconds=100))
    canary, champion = evidence_on(Canary(2, 1, 0.05, since), Reader(record), CanaryRules())
    assert (canary.errors, canary.bad_ratings, canary.slow[0]) == ((1, 6), (1, 1), (1, 1))
    assert (champion.errors, champion.bad_ratings, champion.slow[-1]) == ((0, 2), (0, 0), (1, 2))


def test_only_the_records_own_old_files_expire(record, tmp_path):
    old, kept = write(record, line("a", 31)), write(record, line("b", 29))
    record.store.write("2001-01-01/00/notes.txt", b"mine")
    record.expire(30)
    assert [file.name for file in record.store.files()] == ["2001-01-01/00/notes.txt", kept]
    assert not (tmp_path / "txst" / old).parents[1].exists()


def test_a_store_that_hangs_loses_lines_counts_them_and_holds_up_nobody(monkeypatch):
    monkeypatch.setattr(recorder, "BUFFER_BYTES", 100)
    metrics, entered, released, written = Metrics(), threading.Event(), threading.Event(), []
    batches = recorder.Batches(
        lambda lines: (entered.set(), released.wait(), written.extend(lines)), 0.01, "it", metrics
    )
    batches.add(b"first")
    wait_until(entered.is_set)
    for _ in range(25):
        batches.add(bytes(10))
    released.set()
    batches.close()
    assert (len(written), metrics.registry.get_sample_value("txst_records_lost_total")) == (11, 15)


@pytest.mark.parametrize(
    ("prompt", "names"),
    [
        ("a cat in the style of frida kahlo", ["Frida Kahlo"]),
        ("picasso", ["Pablo Picasso"]),
        ("Monet and Klimt-style gold", ["Klimt"]),
        ("a harbour by Paul Signac at dusk", ["Paul Signac"]),
        ("Paul Klee:2, Claude Monet:1", ["Paul Klee"]),
        ("hiroshige", ["Utagawa Hiroshige"]),
        ("banksy", ["Banksy"]),
        *((plain, []) for plain in ("lit by candles", "Pop Art", "Watercolour", "in the style of a comic", "by Monet")),
        *((plain, []) for plain in ("Claude Monnet", "Anime style", "wood", "", "by ", "style of ...")),
    ],
)
def test_artists_that_the_model_lacks_are_read_from_the_wording(prompt, names):
    assert missing_artists([prompt, "Pablo Picasso"], ["Claude Monet"])[0] == names
