"""What holds for every session's record, and its events in a form that is easy to compare."""

import os
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Any

from harness import lanes
from harness.events import Event, Events
from harness.sandbox import Sandbox

ENVELOPE = {"session", "seq", "time", "process"}
BEGINNINGS = {"process.fork", "process.adopt", "session.enter"}


def sized(full: int, *, guest: int = 0, usual: int | None = None) -> int:
    """How often to repeat something: `full` if ATRACE_TEST_FULL_SIZE is set, else what is quick."""
    if lanes.IN_GUEST:
        return guest
    return full if usual is None or "ATRACE_TEST_FULL_SIZE" in os.environ else usual


def check_frame(events: Events) -> None:
    """A start, an end, and no hole between them."""
    assert events.values("seq") == list(range(1, len(events) + 1))
    assert events.one("session.start") is events[0]
    assert events.one("session.end") is events[-1]
    assert len(set(events.values("session"))) == 1


def check_whole(events: Events) -> None:
    """Also: nothing was lost, and each process was introduced before it did anything."""
    check_frame(events)
    assert not events.of("gap")
    known = set()
    for event in events:
        if event["type"] in BEGINNINGS:
            known.add(event["process"]["id"])
        elif "process" in event:
            assert event["process"]["id"] in known, event


def whole_record(sandbox: Sandbox) -> Events:
    """Ends the sandbox, and returns its events, checked to be whole."""
    events = sandbox.end()
    check_whole(events)
    return events


def details(event: Event, *ignored: str) -> Event:
    """An event's type and its own fields."""
    return {name: value for name, value in event.items() if name not in ENVELOPE.union(ignored)}


def file_events(events: Events) -> list[Event]:
    """The details of the file events, less the flags that are false, and `resolved`."""
    return [
        {name: value for name, value in details(event, "resolved").items() if value is not False}
        for event in events.of("file")
    ]


def file_event(verb: str, path: Path | str, source: Path | str = "", **fields: Any) -> Event:
    """What file_events gives for one event."""
    origin = {"from": str(source)} if source else {}
    return {"type": f"file.{verb}", "path": str(path)} | origin | fields


def accounted_for(events: Events) -> Counter[str]:
    """For each type, the events stored plus those declared lost."""
    totals = Counter(events.values("type"))
    for gap in events.of("gap"):
        totals[gap["kind"]] += gap["lost"] or 0
    return totals


def seconds(event: Event) -> float:
    return datetime.fromisoformat(event["time"]).timestamp()


def numbers_run(events: Events, exe: Path) -> list[int]:
    """The argument of each exec in `load spawn` or `tangle burst`."""
    return [int(run["argv"][1]) for run in events.of("process.exec", filename=exe)]
