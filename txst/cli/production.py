"""`txst usage` and `txst models canary`, which read the servers' record."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from txst.cli.models import ReasonOption, RegistryOption, print_verdict
from txst.cli.serve import RecordOption, record_settings
from txst.errors import UserError
from txst.products import open_project
from txst.project import Project
from txst.support.console import JsonFlag, PushFlag, console, print_json, print_remarks, print_table, printable
from txst.support.files import write_atomically

if TYPE_CHECKING:
    from txst.ops.mlflow.servable import Canary
    from txst.production.reading import Reader
    from txst.production.sequential import Side

NO_RECORD = (
    "There is no record to read. Set record.url in params.yaml to a folder or a bucket, and give the servers the same "
    "place, with --record or TXST_RECORD_URL."
)

usage_app = typer.Typer()


def add_commands(app: typer.Typer, models: typer.Typer) -> None:
    app.add_typer(usage_app, name="usage")
    models.command()(canary)


@usage_app.callback(invoke_without_command=True)
def usage(
    context: typer.Context,
    days: Annotated[int, typer.Option(min=1, max=366, help="The period. It is compared with the one before.")] = 7,
    top: Annotated[int, typer.Option(min=1, max=10_000, help="Rows in each table.")] = 10,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The page. By default reports/usage.html, and none with --json.")
    ] = None,
    record: RecordOption = None,
    label: RegistryOption = None,
    as_json: JsonFlag = False,
) -> None:
    """What callers ask for, rate badly and miss, from the servers' record."""
    if context.invoked_subcommand:
        context.obj = record, label
        return
    from txst.production import usage_report
    from txst.production.usage import summarise

    project = open_project().in_registry(label)
    reader, registry, prompts = _reader(project, record), project.registry, project.product.prompts
    find, noun = (prompts.missing_classes, prompts.missing_noun) if prompts else (None, "")
    lineage = registry.version("champion").lineage if find and "champion" in registry.aliases() else None
    trained = lineage.classes if lineage else ()
    report = summarise(reader, registry.name, days, top, (lambda texts: find(texts, trained)) if find else None)
    if not as_json and not report.total.now.requests + report.total.before.requests:
        return console.print(f"Nothing is recorded in {reader.record.store.root}. Check that the servers write there.")
    if page := out or (None if as_json else project.workspace.reports / "usage.html"):
        write_atomically(page, usage_report.page(report, noun))
    if as_json:
        return print_json(report.model_dump(mode="json"))
    console.print("\n".join(usage_report.summary(report)))
    for table in usage_report.tables(report, noun):
        console.print(f"\n{table.title}")
        ids = ["id"] if table.rows[0].id else []
        # The caller's text comes last, where it cannot pass for another column.
        rows = ((*([row.id] if ids else []), *usage_report.cells(row, report), row.name) for row in table.rows)
        print_table((*ids, *usage_report.HEADERS, table.subject), rows)
    console.print(f"\nWith plots: {page}")
    if report.missing:
        console.print(f"To teach it {noun}, add their works: txst data add")
    if report.prompts and prompts:
        console.print("To train on prompts: txst usage adopt ID ID ...")


@usage_app.command()
def adopt(
    context: typer.Context,
    prompts: Annotated[
        list[str] | None, typer.Argument(help="Ids from `txst usage`, or texts. Every third is held out as a test.")
    ] = None,
    train: Annotated[list[str] | None, typer.Option(metavar="PROMPT", help="Train on this one.")] = None,
    test: Annotated[list[str] | None, typer.Option(metavar="PROMPT", help="Hold this one out, for the gate.")] = None,
    record: RecordOption = None,
    label: RegistryOption = None,
    push: PushFlag = False,
) -> None:
    """Put prompts into the next run's training and its held-out test, as a commit to params.yaml."""
    from txst.data import sharing
    from txst.production import adoption
    from txst.production.usage import prompts_by_id

    project, groups = open_project(), (prompts or [], train or [], test or [])
    if not any(groups):
        raise UserError("Name the prompts to adopt, by their ids in `txst usage` or as texts.")
    # An id that lost or gained a character must not be taken for a text to train on.
    ids = {text for group in groups for text in group if re.fullmatch("[0-9a-fA-F]{9,16}", text)}
    record, label = context.obj[0] or record, context.obj[1] or label  # they may also come before `adopt`
    texts = prompts_by_id(_reader(project.in_registry(label), record), ids) if ids else {}
    if unknown := sorted(ids - texts.keys()):
        raise UserError(f"The record has no prompt with the id {unknown[0]}. See `txst usage`, or give its text.")
    picks = adoption.divide(*([texts.get(text, " ".join(text.split())) for text in group] for group in groups))
    with sharing.changing(project.workspace, then_push=push):
        changed = adoption.adopt(open_project(), picks)
        for use, chosen in (("To train on", picks.train), ("Held out", picks.test)):
            for text in chosen:
                console.print(f"{use}: {printable(text)}")
        done = f"Committed {' and '.join(changed)}. `txst run` makes the next version."
        console.print(done if changed else "params.yaml has them all already.")


def canary(
    version: Annotated[str | None, typer.Argument(help="Start with this version, or change its share.")] = None,
    share: Annotated[float | None, typer.Option(help="Of the callers, between 0 and 1. By default 0.05.")] = None,
    decide: Annotated[bool, typer.Option("--decide", help="Promote or end it, if the evidence is enough.")] = False,
    end: Annotated[bool, typer.Option("--end", help="End it now.")] = False,
    reason: ReasonOption = "",
    to: Annotated[
        str | None, typer.Option(metavar="NAME", help="Copy it to this one of registry.targets, and start it there.")
    ] = None,
    label: RegistryOption = None,
    record: RecordOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Send a share of the callers to a version that passed the gate. With no version, show how the canary is doing."""
    from txst.production import canary as canaries

    if sum((version is not None, decide, end)) > 1:
        raise UserError("Give only one of VERSION, --decide and --end.")
    if version is None and (share is not None or to):
        raise UserError("--share and --to need a version, such as: txst models canary challenger --share 0.05")
    if share is not None and not 0 < share < 1:
        raise UserError(f"--share must be between 0 and 1, such as 0.05 for 5%, not {share:g}. To stop, use --end.")
    if to and label:
        raise UserError("--to copies from the workspace's own registry. Leave out --registry.")
    project = open_project().in_registry(label)
    if version is not None:
        _start(project, version, share, reason, to, record, as_json)
    elif (running := project.registry.canary()) is None:
        print_json({"format": 1, "canary": None}) if as_json else console.print("There is no canary.")
    elif end:
        canaries.end(project.registry, running, reason or "no reason given")
        text = f"Version {running.version} is no longer the canary."
        print_json({"format": 1, "canary": running._asdict(), "done": "ended"}) if as_json else console.print(text)
    else:
        _judge(project, running, record, acts=decide, as_json=as_json)


def _start(
    source: Project, version: str, share: float | None, reason: str, to: str | None, record: str | None, as_json: bool
) -> None:
    from txst.production import canary as canaries
    from txst.promotion import copying, moves

    project, chosen = source.in_registry(to), source.registry.version(version)
    if to:
        moves.refuse_withdrawn(chosen)
        copying.require_passed(source.registry, chosen)
        chosen = copying.copy_version(source, chosen, project.registry)
    setback = canaries.last_setback(project.registry, chosen.number)
    started = canaries.start(project, chosen, share, reason)
    if setback:
        print_remarks([printable(setback)])
    if as_json:
        return print_json({"format": 1, "canary": started._asdict(), "done": "started"})
    console.print(
        f"Version {chosen.title} gets {100 * started.share:g}% of the callers, beside version {started.champion}."
    )
    if record_settings(project.workspace, record).url:
        console.print(f"To see how it does, and to act on that: txst models canary{project.registry.flag} [--decide]")
    else:
        console.print("record.url is not set, so txst will have no evidence. Watch the servers' metrics.")


def _judge(project: Project, running: "Canary", record: str | None, *, acts: bool, as_json: bool) -> None:
    from txst.production import canary as canaries
    from txst.production import sequential
    from txst.production.evidence import evidence_on
    from txst.promotion import gate

    rules, done, verdict = project.params.canary, None, None
    if not as_json:
        beside = f"beside version {running.champion}, since {running.since[:19]} UTC"
        console.print(f"Version {running.version} gets {100 * running.share:g}% of the callers, {beside}.")
    if acts:
        gate.require_committed_rules(project)
    reader = _reader(project, record)
    ours, theirs = evidence_on(running, reader, rules)
    decision = sequential.decide(ours, theirs, rules)
    if acts and decision.action == "end":
        canaries.reject(project.registry, running, decision.reasons)
        done = "ended"
    elif acts and decision.action == "promote":
        verdict = canaries.promote(project, running, decision.reasons)
        done = "promoted" if verdict.promoted else "ended"
    if as_json:
        evidence = {"canary": _figures(ours), "champion": _figures(theirs), "skipped_files": reader.skipped}
        report = {"canary": running._asdict(), "evidence": evidence, "decision": asdict(decision), "done": done}
        return print_json({"format": 1, **report})
    sides = (("canary", running.version, ours), ("champion", running.champion, theirs))
    headers = ("", "version", "requests", "errors", "median seconds", "ratings", "bad")
    print_table(headers, [(name, number, *_figures(side).values()) for name, number, side in sides])
    console.print("\n".join(decision.reasons))
    if reader.skipped:
        console.print(
            f"{len(reader.skipped):,} of the record's files are damaged or from a newer txst, and not counted."
        )
    if verdict:
        print_verdict(verdict)
    if done:
        console.print(f"The canary is {done}.")
    elif decision.action != "wait":
        console.print(f"--decide would {decision.action} it.")
    elif not ours.errors.of:
        console.print(
            f"It has had no request. Check that the servers load it, and record to {reader.record.store.root}."
        )
    else:
        console.print(
            "It needs more evidence. A caller with a key counts once for latency and ratings. If your callers do not "
            f"rate, set canary.max_rating_drop to null. To approve it now: txst models promote {running.version}"
            f"{project.registry.flag}"
        )


def _figures(side: "Side") -> dict[str, Any]:
    return {
        "requests": side.errors.of,
        "errors": side.errors.events,
        "median_seconds": side.median_seconds and round(side.median_seconds, 3),
        "ratings": side.bad_ratings.of,
        "bad": side.bad_ratings.events,
    }


def _reader(project: Project, url: str | None) -> "Reader":
    from txst.production.reading import Reader
    from txst.serving.record.layout import RecordStore

    if not (url := record_settings(project.workspace, url).url):
        raise UserError(NO_RECORD)
    return Reader(RecordStore(url, project.registry.name))
