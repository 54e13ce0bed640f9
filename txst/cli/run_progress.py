"""Showing a run as it goes: a line for each stage, and the time left in the running one."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from rich.live import Live
from rich.text import Text

from txst.support.console import console, duration

SECONDS_BETWEEN_LINES = 30  # when the output is not a terminal
NEVER_CACHED = ("register", "promote")


@dataclass
class Stage:
    name: str
    started: float
    worked: bool
    note: str = ""
    first_report: dict[str, Any] | None = None

    def status(self, report: dict[str, Any]) -> str:
        first = self.first_report = self.first_report or report
        line = f"{self.name:<18} {report['done']:,} of {report['total']:,} {report['unit']}"
        if report["done"] > first["done"]:
            seconds_each = (report["time"] - first["time"]) / (report["done"] - first["done"])
            line += f", {duration(seconds_each * (report['total'] - report['done']))} left"
        return line


def show_progress(events: Iterable[dict[str, Any]]) -> list[str]:
    """Returns the stages that finished."""
    stage, last_line, finished = Stage("", 0, False), 0.0, []
    is_same_model = False
    with Live(console=console, transient=True) as live:
        for event in events:
            match event["event"]:
                case "start":
                    stage = Stage(event["stage"], event["time"], event["stage"] in NEVER_CACHED)
                    last_line = stage.started
                    live.update(Text(f"{stage.name:<18} ..."))
                case "working":
                    stage.worked = True
                case "note":
                    stage.note = f"  ({event['text']})"
                case "remark":
                    console.print(Text(f"{stage.name:<18} {event['text']}"))
                case "progress":
                    live.update(Text(line := stage.status(event)))
                    if not console.is_terminal and event["time"] - last_line > SECONDS_BETWEEN_LINES:
                        last_line = event["time"]
                        console.print(line)
                case "finish":
                    outcome = f"done in {duration(event['time'] - stage.started)}" if stage.worked else "up to date"
                    console.print(f"{stage.name:<18} {outcome}{stage.note}")
                    finished.append(stage.name)
                    is_same_model |= stage.name == "evaluate" and not stage.worked
        live.update(Text())
    if is_same_model:
        console.print("Nothing needed training: the model and its scores are an earlier run's.")
    return finished
