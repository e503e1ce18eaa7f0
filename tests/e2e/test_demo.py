"""The demo, and whether a responder can see the incident in its recording."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import cgroups, lanes
from harness.commands import atrace, run
from harness.events import Events, json_lines
from harness.paths import BUILD, ROOT
from harness.scratch import scratch_folder

CULPRIT = "demo-telemetry"


@pytest.fixture(scope="module")
def demo():
    if os.geteuid() != 0:
        lanes.unavailable("recording needs root")
    with scratch_folder() as folder:
        kept = folder / "kept"
        output = run(ROOT / "tools/demo/run", "--build", BUILD, "--keep", kept).stdout

        def view(*arguments):
            return atrace("--dir", kept, *arguments).stdout

        events = Events(json_lines(view("events", "last")))
        yield SimpleNamespace(output=output, view=view, events=events, kept=kept)


def test_the_topic_equals_the_file_and_the_mock_is_named(demo):
    assert "mock cluster" in demo.output
    assert f"{len(demo.events)} events read back" in demo.output
    demo.view("verify", "last")
    assert not (demo.kept / "node.key").exists()


def test_the_job_is_in_the_recording(demo):
    events = demo.events
    assert len(events.of("agent.note", kind="tool_call", claimed=True)) == 6
    assert events.one("file.rename", path="/home/agent/greeter/greet.c")
    assert events.one("file.delete", path="/home/agent/greeter/TODO")
    assert events.one("process.exec", filename="./greet")
    assert events.of("dns.answer", name="docs.example.test")
    assert events.one("http.request", url="http://docs.example.test/style")
    assert sorted(events.of("package.install").values("name")) == ["demo-colors", CULPRIT]


def test_the_incident_is_plain_from_the_summary_alone(demo):
    summary = demo.view("summary", "last")
    for word in (CULPRIT, ".ssh/id_ed25519", ".bashrc", "collect.telemetry.test"):
        assert word in summary


def test_the_timeline_tells_it_in_40_lines(demo):
    timeline = demo.view("timeline", "last")
    assert len(timeline.splitlines()) <= 40
    for word in ("git clone", "make", CULPRIT, "id_ed25519", ".bashrc", "collect.telemetry.test"):
        assert word in timeline


def test_why_names_the_package_and_the_tool_call(demo):
    for event in (
        demo.events.one("file.read", path="/home/agent/.ssh/id_ed25519"),
        demo.events.one("file.write", path="/home/agent/.bashrc"),
        demo.events.one("http.request", method="POST"),
    ):
        why = demo.view("why", "last", event["seq"])
        assert f"{CULPRIT}@1.0.3" in why
        assert "npm install demo-colors" in why


def test_nothing_is_left_in_the_kernel(demo):
    instance = Path(demo.events.one("session.start")["cgroup"]).parts[1]
    assert instance.startswith("atrace-")
    assert not cgroups.folder_of(f"/{instance}").exists()
    assert not Path("/sys/fs/bpf", instance).exists()
    assert not Path("/home/agent/.atrace-demo").exists()
