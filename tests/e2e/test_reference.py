"""The JSON Schema and the reference page follow the event table."""

import json

import jsonschema
import pytest

from harness.commands import run
from harness.paths import BUILD, ROOT

WRITE = {
    "session": "ab" * 16,
    "seq": 3,
    "time": "2025-01-01T00:00:00.000000000Z",
    "type": "file.write",
    "process": {"id": "1", "parent_id": None, "pid": 9, "ns_pid": 1, "uid": 0, "exe": "/bin/sh"},
    "path": "/x",
    "created": True,
    "truncated": False,
}


@pytest.fixture(scope="module")
def validator():
    schema = json.loads((ROOT / "schemas/event.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


@pytest.mark.parametrize(
    ("form", "path"), [("schema", "schemas/event.schema.json"), ("page", "docs/events.md")]
)
def test_the_committed_file_is_current(form, path):
    is_current = run(BUILD / "describe/events", form).stdout == (ROOT / path).read_text()
    assert is_current, f"{path} is out of date: run `make reference`"


def test_the_schema_accepts_a_right_event(validator):
    validator.validate(WRITE)


@pytest.mark.parametrize(
    "change",
    [{"type": "file.wrote"}, {"created": "yes"}, {"path": None}, {"argv": []}, {"process": {}}],
    ids=str,
)
def test_the_schema_refuses_a_wrong_event(validator, change):
    assert not validator.is_valid(WRITE | change)


def test_real_events_fit_the_schema(validator, sandbox):
    sandbox.sh(r'mkdir d; echo x >"$(printf "d/\377")"; ln -s d e; mv e f; chmod 700 d; rm -r d')
    events = sandbox.end()
    assert events.one("file.write")["raw"]
    for event in events + sandbox.node.events("node"):
        validator.validate(event)
