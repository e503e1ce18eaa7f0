"""freeze, thaw, isolate and kill act on one sandbox, and are recorded with who and why."""

import os
import socket

import pytest

from harness.puppet import Puppet
from harness.record import details, whole_record
from harness.waiting import wait_for


def is_frozen(sandbox):
    return "frozen 1" in (sandbox.folder / "cgroup.events").read_text()


def arrives(endpoint):
    """Loopback delivers within the sender's call, so there is nothing to wait for."""
    endpoint.setblocking(False)
    try:
        return bool(endpoint.recv(100))
    except BlockingIOError:
        return False


@pytest.mark.kernel
def test_freeze_thaw_and_kill(node, sandbox, puppet):
    session = sandbox.row()["id"]
    node.atrace("freeze", sandbox.name, "--reason", "looks odd")
    wait_for(lambda: is_frozen(sandbox) and sandbox.row()["state"] == "paused", "the freeze")
    node.atrace("thaw", session[:12], env={"SUDO_USER": "nobody", "SUDO_UID": "65534"})
    puppet.touch("alive")
    node.atrace("kill", session, "--reason", "enough")
    assert puppet.process.wait() == -9
    events = whole_record(sandbox)

    actions = [("freeze", "root", 0, "looks odd"), ("thaw", "nobody", 65534, None)]
    assert [details(event) for event in events.of("control.action")] == [
        {"type": "control.action", "target": session}
        | dict(zip(("action", "actor", "actor_uid", "reason"), action, strict=True))
        for action in [*actions, ("kill", "root", 0, "enough")]
    ]
    assert events.one("session.pause")["seq"] < events.one("session.resume")["seq"]
    assert (events[-1]["reason"], events[-1]["signal"]) == ("killed", "SIGKILL")


def test_kill_reaches_frozen_processes_and_those_that_left(node, sandbox, puppet):
    runaway = Puppet(sandbox.spawn)
    (sandbox.folder.parent / "cgroup.procs").write_text(str(runaway.pid))
    sandbox.wait_event("session.leave")
    node.atrace("freeze", sandbox.name)
    node.atrace("kill", sandbox.name)
    assert (puppet.process.wait(60), runaway.process.wait(60)) == (-9, -9)


@pytest.mark.kernel
def test_isolate_cuts_one_sandboxs_open_and_new_connections(node, sandbox, network, puppet):
    listener, mailbox = network.listener(), network.bound()
    client, server = puppet.dial(listener.getsockname()), network.accept(listener)
    datagrams = puppet.dial(mailbox.getsockname(), socket.SOCK_DGRAM)
    later = network.listener().getsockname()

    node.atrace("isolate", sandbox.name, "--reason", "leaking")
    puppet.send(client, b"held back")
    assert not arrives(server)
    server.send(b"an order")
    assert puppet.fails("recvfrom", client, bytearray(8), 8, socket.MSG_DONTWAIT, 0, 0) == "EAGAIN"
    assert puppet.fails("write", datagrams, "x", 1) == "EPERM"
    with pytest.raises(PermissionError):
        puppet.dial(later)
    with node.sandbox() as other:
        Puppet(other.spawn).dial(later)

    node.atrace("isolate", "--undo", sandbox.name)
    puppet.send(datagrams, b"x")
    wait_for(lambda: arrives(mailbox), "a datagram")
    puppet.close(puppet.dial(later))
    sandbox.wait_event("net.close", remote_port=later[1], result="established")
    events = whole_record(sandbox)
    assert events.of("control.action").values("action") == ["isolate", "reconnect"]
    assert events.of("net.close", remote_port=later[1]).values("result") == [
        "denied",
        "established",
    ]


def test_isolation_outlives_the_collector(private_node, network):
    with private_node.sandbox() as sandbox:
        puppet, address = Puppet(sandbox.spawn), network.listener().getsockname()
        for _ in range(2):
            private_node.atrace("isolate", sandbox.row()["id"])
        private_node.kill()
        with pytest.raises(PermissionError):
            puppet.dial(address)
        private_node.start().atrace("isolate", "--undo", sandbox.name)
        puppet.dial(address)


def test_hold_and_purge_are_in_the_nodes_session(node, sandbox):
    row = sandbox.row()
    assert "running" in node.atrace("purge", row["id"], status=1).stderr
    whole_record(sandbox)
    node.atrace("hold", row["id"], "--reason", "case 7")
    assert "hold" in node.atrace("purge", row["id"], status=1).stderr
    node.atrace("hold", "--release", row["id"])
    node.atrace("purge", row["id"], "--reason", "asked to")

    assert not os.path.exists(row["file"])
    assert row["id"] not in [row["id"] for row in node.json("ls", "--json")]
    node.wait_event("node", "control.action", action="purge", target=row["id"])
    actions = node.events("node").of("control.action", target=row["id"], actor="root")
    assert [(action["action"], action["reason"]) for action in actions] == [
        *[("hold", "case 7"), ("release", None), ("purge", "asked to")]
    ]


def test_a_session_that_is_over_or_unknown_cannot_be_contained(node, sandbox):
    whole_record(sandbox)
    for command in ("freeze", "thaw", "isolate", "kill"):
        assert "ended" in node.atrace(command, sandbox.name, status=1).stderr
        assert "nowhere" in node.atrace(command, "nowhere", status=1).stderr
        node.atrace(command, status=2)
