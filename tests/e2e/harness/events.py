"""Picking events out of a session."""

import json
import os
from typing import Any

Event = dict[str, Any]


def json_lines(text: str) -> list[Event]:
    # Not splitlines(), which also splits at characters that JSON strings may hold.
    return [json.loads(line) for line in text.split("\n") if line]


def _matches(event: Event, name: str, wanted: Any) -> bool:
    value: Any = event
    for part in name.split("__"):
        value = value.get(part) if isinstance(value, dict) else None
    if callable(wanted):
        return value is not None and bool(wanted(value))
    return bool(value == (os.fspath(wanted) if isinstance(wanted, os.PathLike) else wanted))


class Events(list[Event]):
    """A session's events, in order."""

    def of(self, kind: str = "", /, **fields: Any) -> "Events":
        """Those of a type (`file.write`) or family (`file`) whose fields have these values.

        A value may be a predicate, and `process__exe` reaches into `process`.
        """
        found: list[Event] = self
        if kind:
            family = f"{kind}."
            found = [e for e in found if e["type"] == kind or e["type"].startswith(family)]
        for name, wanted in fields.items():
            found = [event for event in found if _matches(event, name, wanted)]
        return Events(found)

    def one(self, kind: str = "", /, **fields: Any) -> Event:
        """As `of`, where there must be exactly one."""
        found = self.of(kind, **fields)
        if len(found) != 1:
            nearest = "\n".join(json.dumps(e)[:400] for e in (found or self.of(kind) or self)[:20])
            raise AssertionError(f"{len(found)} events are {kind} with {fields}; see:\n{nearest}")
        return found[0]

    def values(self, field: str) -> list[Any]:
        return [event.get(field) for event in self]
