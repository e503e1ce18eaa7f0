"""Stored plus declared lost is what was done, and a flood costs only the flooder."""

from collections import Counter

import pytest

from harness.commands import run
from harness.events import Events
from harness.paths import program
from harness.record import accounted_for, check_frame, numbers_run, sized, whole_record
from harness.waiting import wait_for


def storm(sandbox, count):
    run("mount", "-t", "tmpfs", "none", sandbox.work)
    sandbox.run(program("load"), "storm", sandbox.work, count)


@pytest.mark.kernel
def test_a_storm_at_full_speed_loses_nothing(sandbox):
    count = sized(200_000, guest=2000)
    storm(sandbox, count)
    events = whole_record(sandbox).of("file")
    expected = (
        (kind, f"{sandbox.work}/f{index}")
        for index in range(count)
        for kind in ("file.write", "file.delete")
    )
    for event, step in zip(events, expected, strict=True):
        assert (event["type"], event["path"]) == step


@pytest.mark.kernel
def test_with_the_collector_stopped_only_the_flooder_loses(idle_node):
    files, execs, noop = sized(200_000, guest=10_000), sized(100, guest=10), program("noop")
    node = idle_node.start(capture={"ring": f"{sized(8, guest=1)}MiB"})
    loud, quiet = node.sandbox("loud"), node.sandbox("quiet")
    with node.suspended():
        storm(loud, files)
        loud.run(noop, "after-the-flood")
        quiet.run(program("load"), "spawn", noop, execs)
    events = loud.end()

    check_frame(events)
    assert set(events.of("gap").values("cause")) == {"ring"}
    totals = accounted_for(events)
    assert (totals["file.write"], totals["file.delete"]) == (files, files)
    assert events.one("process.exec", filename=noop)["argv"][1] == "after-the-flood"
    assert loud.row()["lost"] == sum(events.of("gap").values("lost"))
    node.atrace("verify", "loud", status=4)
    assert numbers_run(whole_record(quiet), noop) == list(range(execs))


def test_every_kind_is_counted_exactly_and_once_across_crashes(idle_node, network):
    node, load, rounds = idle_node.start(capture={"ring": "1MiB"}), program("load"), 2
    with node.sandbox() as sandbox:
        for _ in range(rounds):
            node.kill()
            sandbox.run(load, "storm", sandbox.work, 3000)
            sandbox.run(load, "connects", 3000)
            sandbox.run(load, "spawn", program("noop"), 500)
            declared = len(sandbox.events().of("gap"))
            node.start()
            wait_for(lambda declared=declared: len(sandbox.events().of("gap")) > declared, "a gap")
        node.restart()
        events = sandbox.end()

    check_frame(events)
    done = Counter({"file.write": 3000, "file.delete": 3000})
    done += {"net.listen": 1, "net.connect": 3000, "net.accept": 3000, "net.close": 6000}
    done += {"session.enter": 3, "process.fork": 500, "process.exec": 503, "process.exit": 503}
    totals = accounted_for(events)
    assert {kind: totals[kind] for kind in done} == {kind: done[kind] * rounds for kind in done}
    assert {"file.write", "net.connect"} <= set(events.of("gap").values("kind"))


def test_a_dozen_floods_at_once_spare_a_quiet_sandbox_and_a_new_one(idle_node):
    node, files, noop = idle_node.start(capture={"ring": "4MiB"}), 10_000, program("noop")
    flooders, quiet = [node.sandbox() for _ in range(12)], node.sandbox()
    with node.suspended():
        for flooder in flooders:
            storm(flooder, files)
        newcomer = node.sandbox()
        for sandbox in (quiet, newcomer):
            sandbox.run(program("load"), "spawn", noop, 20)
        for sandbox in (*flooders, quiet, newcomer):
            sandbox.remove()

    for sandbox in (quiet, newcomer):
        assert numbers_run(whole_record(sandbox), noop) == list(range(20))
    for flooder in flooders:
        totals = accounted_for(flooder.end())
        assert (totals["file.write"], totals["file.delete"]) == (files, files)
    assert len(Events(node.json("ls", "--json")).of(lost=bool)) >= 10
