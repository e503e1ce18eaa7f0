"""Many sandboxes and many processes: memory levels off, and nothing leaks.

ATRACE_TEST_FULL_SIZE=1 runs 20,000 sandboxes in a row and 500,000 children.
"""

from subprocess import PIPE, Popen

import pytest

from harness import cgroups
from harness.commands import run
from harness.events import Events
from harness.footprint import (
    descriptor_count,
    hash_map_entries,
    keep_state_on_tmpfs,
    private_memory,
)
from harness.paths import program
from harness.record import sized, whole_record
from harness.waiting import wait_for

MIB = 1 << 20
SESSION_SLOTS = 8192


@pytest.fixture
def busy_node(idle_node):
    keep_state_on_tmpfs(idle_node)
    return idle_node.start()


def wait_until_ended(node, count):
    def ended():
        rows = Events(node.json("ls", "--json"))
        return rows if len(rows.of(state="ended")) == count else None

    return wait_for(ended, f"{count} sessions to end")


def holdings(node):
    return descriptor_count(node.pid), hash_map_entries(node.pid)


def wait_until_holdings_are(node, before):
    descriptors, entries = before
    wait_for(lambda: descriptor_count(node.pid) <= descriptors + 4, "descriptors to be closed")
    wait_for(lambda: hash_map_entries(node.pid) == entries, f"the maps to hold {entries} again")


def test_a_thousand_sandboxes_at_once(busy_node):
    before, count = holdings(busy_node), 1000
    command = [
        program("sandboxes"),
        "crowd",
        cgroups.folder_of(f"{busy_node.cgroup}/c"),
        str(count),
    ]
    with Popen(command, stdin=PIPE, stdout=PIPE) as crowd:
        assert crowd.stdout.readline() == b"ready\n"
        wait_for(lambda: len(busy_node.json("ls", "--json")) == count, "all to be listed")
        assert private_memory(busy_node.pid) < 64 * MIB
    rows = wait_until_ended(busy_node, count)

    assert set(rows.values("name")) == {f"c{index}" for index in range(count)}
    assert {(row["events"], row["lost"]) for row in rows} == {(5, 0)}
    wait_until_holdings_are(busy_node, before)


def test_short_sandboxes_in_a_row(busy_node, scratch):
    before, quarter = holdings(busy_node), sized(5000, usual=400)
    memory = []
    for batch in range(1, 5):
        prefix = cgroups.folder_of(f"{busy_node.cgroup}/r{batch}-")
        run(program("sandboxes"), "row", prefix, quarter, program("tangle"), scratch / "file")
        rows = wait_until_ended(busy_node, batch * quarter)
        memory.append(private_memory(busy_node.pid))

    assert {(row["events"], row["lost"]) for row in rows} == {(7, 0)}
    assert memory[-1] < max(memory[:2]) + 3 * MIB, memory
    wait_until_holdings_are(busy_node, before)
    busy_node.atrace("verify", "--all")


def test_children_that_exit_at_once(busy_node):
    before, quarter = holdings(busy_node), sized(125_000, usual=10_000)
    at_rest, memory = private_memory(busy_node.pid), []
    with busy_node.sandbox() as sandbox:
        for batch in range(1, 5):
            sandbox.run(program("load"), "children", quarter)
            stored = batch * quarter * 2
            wait_for(lambda stored=stored: sandbox.row()["events"] > stored, "the collector")
            memory.append(private_memory(busy_node.pid))
    (row,) = wait_until_ended(busy_node, 1)

    assert row["lost"] == 0
    assert memory[-1] < max(memory[:2]) + 2 * MIB, memory
    wait_for(lambda: private_memory(busy_node.pid) < at_rest + 8 * MIB, "memory to return")
    wait_until_holdings_are(busy_node, before)


def test_a_sandbox_that_finds_no_free_slot_is_a_gap_and_is_adopted_later(busy_node):
    def declared():
        return sum(busy_node.events("node").of("gap", kind="session.start").values("lost"))

    folders = [cgroups.folder_of(f"{busy_node.cgroup}/s{index}") for index in range(SESSION_SLOTS)]
    for folder in folders:
        folder.mkdir()
    late = [busy_node.sandbox() for _ in range(3)]
    wait_for(lambda: declared() >= len(late), "the gap")
    for folder in folders:
        folder.rmdir()

    for sandbox in late:
        assert sandbox.wait_event("session.start")["adopted"]
        sandbox.run(program("noop"))
        assert whole_record(sandbox).of("process.exec")
    assert declared() == len(late)
