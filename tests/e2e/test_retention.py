"""Retention, holds, purging and the catalog, under a running collector."""

import random
import sqlite3
import time
from contextlib import closing

from harness.events import Events
from harness.forge import OTHER_BOOT, forge, session, start
from harness.waiting import wait_for

DAY = 86400 * 10**9


def ago(days):
    return time.time_ns() - int(days * DAY)


def bulky(node, name, days):
    """A session of about 10 KB that ended some days ago."""
    noise = {"type": "process.fork", "detail": random.Random(days).randbytes(9500)}
    return forge(node.dir, session(name, [noise], time=ago(days)))


def removals(node, action="expired"):
    return Events(node.events("node")).of("node.session", action=action)


def catalogued(node):
    try:
        with closing(sqlite3.connect(f"file:{node.dir}/catalog.db?mode=ro", uri=True)) as catalog:
            return {row[0] for row in catalog.execute("SELECT id FROM sessions")}
    except sqlite3.Error:
        return set()


def record(node, name):
    """Records a short sandbox, and returns its row once it has ended."""
    with node.sandbox(name) as sandbox:
        sandbox.sh("echo x > notes")
        sandbox.end()
    return next(row for row in node.json("ls", "--json") if row["name"] == name)


def test_age_removes_only_ended_sessions_and_says_what_was_not_shipped(idle_node):
    node = idle_node
    old, young = bulky(node, "old", 31), bulky(node, "young", 29)
    cut = forge(node.dir, [start("cut", time=ago(40))], boot=OTHER_BOOT)
    head = node.json("verify", old, "--json")[0]["hash"]
    node.start(export=[{"type": "file", "path": "/dev/full", "format": "json"}])
    with node.sandbox("running") as sandbox:
        wait_for(lambda: not old.exists() and not cut.exists(), "the old sessions to expire")
        assert young.exists()
        event = removals(node).one(target=old.stem)
        assert (event["last_seq"], event["hash"], event["unshipped"]) == (3, head, 3)
        sandbox.sh("true")
        node.wait_event("running", "process.exit")
        node.reload(retention={"age": "1s"})
        wait_for(lambda: not young.exists(), "the new age to apply")
        assert [row["name"] for row in node.json("ls", "--json")] == ["running"]
        sandbox.end()
    wait_for(lambda: not node.json("ls", "--json"), "the ended session to expire")
    node.atrace("verify", "--all")


def test_a_crash_loop_cannot_evict_its_neighbour(idle_node):
    quiet = bulky(idle_node, "quiet", 20)
    loop = [bulky(idle_node, "loop", days) for days in range(19, 1, -1)]
    idle_node.start(retention={"total": "100KiB"})
    wait_for(
        lambda: sum(row["bytes"] for row in idle_node.json("ls", "--json")) <= 100 << 10,
        "the store to fit its total",
    )
    assert quiet.exists()
    kept = [file.exists() for file in loop]
    assert kept == sorted(kept)
    assert kept.count(True) >= 8
    assert set(removals(idle_node).values("detail")) == {"over retention.total"}


def test_sessions_that_end_push_the_oldest_out(idle_node):
    idle_node.start(retention={"total": "4KiB"})
    rows = [record(idle_node, f"job{number}") for number in range(5)]
    wait_for(lambda: removals(idle_node).of(target=rows[0]["id"]), "the first session to go")
    assert not removals(idle_node).of(target=rows[-1]["id"])


def test_a_hold_outlasts_age_restarts_and_the_catalog(private_node):
    node = private_node
    held, other = record(node, "held"), record(node, "other")
    node.atrace("hold", "held", "--reason", "incident 7")
    assert "is held" in node.atrace("purge", "held", status=1).stderr
    node.stop()
    (node.dir / "catalog.db").unlink()
    node.start(retention={"age": "1s"})
    wait_for(lambda: len(node.json("ls", "--json")) == 1, "the other session to expire")
    assert removals(node).values("target") == [other["id"]]
    assert node.json("ls", "--json")[0]["held"]
    node.atrace("hold", "held", "--release")
    wait_for(lambda: not node.json("ls", "--json"), "the released session to expire")
    action = node.wait_event("node", "control.action", action="hold")
    assert (action["target"], action["reason"], action["actor_uid"]) == (
        held["id"],
        "incident 7",
        0,
    )


def test_a_purge_is_recorded_and_a_deletion_is_found(private_node):
    node = private_node
    purged, deleted = record(node, "purged-name"), record(node, "deleted")
    wait_for(lambda: purged["id"] in catalogued(node), "the session to be catalogued")
    with node.sandbox("running") as sandbox:
        node.wait_event("running", "session.start")
        assert "still running" in node.atrace("purge", "running", status=1).stderr
        sandbox.end()
    node.atrace("purge", "purged-name", "--reason", "customer data")
    assert not (node.dir / purged["file"]).exists()
    assert removals(node, "purged").one(target=purged["id"])["last_seq"] == purged["events"]
    assert (
        node.wait_event("node", "control.action", target=purged["id"])["reason"] == "customer data"
    )
    wait_for(lambda: b"purged-name" not in (node.dir / "catalog.db").read_bytes(), "its row to go")
    node.atrace("verify", "--all")
    (node.dir / deleted["file"]).unlink()
    assert deleted["id"] in node.atrace("verify", "--all", status=3).stdout


def test_the_collector_rebuilds_a_lost_or_corrupt_catalog(private_node):
    node, catalog = private_node, private_node.dir / "catalog.db"
    ids = set()
    for spoil in [lambda: None, catalog.unlink, lambda: catalog.write_bytes(b"garbage" * 999)]:
        spoil()
        ids.add(record(node, f"job{len(ids)}")["id"])
        wait_for(lambda: catalogued(node) == ids, "a whole catalog")
    assert catalog.stat().st_mode & 0o777 == 0o640
    assert len(node.json("search", "--path", "notes", "--json")) == 3
