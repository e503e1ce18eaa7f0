"""Calls that reach for the edge of the sandbox."""

import os
import socket
import struct

import pytest

from harness.puppet import CLONE_NEWNET, CLONE_NEWNS, MS_PRIVATE, MS_REC, NOBODY, Puppet
from harness.record import whole_record

PTRACE_SEIZE = 0x4206
ARRAY_MAP = struct.pack("4I", 2, 4, 4, 1)


def calls(events):
    return [(event["call"], event.get("error")) for event in events.of("boundary.call")]


@pytest.mark.kernel
@pytest.mark.parametrize("bits", [64, 32])
def test_each_call_is_one_event(sandbox, network, bits):
    puppet, sibling = Puppet(sandbox.spawn, bits), Puppet(sandbox.spawn)
    puppet.unshare(CLONE_NEWNS)
    puppet.mount(None, "/", None, MS_REC | MS_PRIVATE, None)
    puppet.mount("scratch", sandbox.home, "tmpfs", 0, None)
    puppet.umount2(sandbox.home, 0)
    puppet.setns(puppet.open("/proc/self/ns/net", os.O_RDONLY), CLONE_NEWNET)
    puppet.ptrace(PTRACE_SEIZE, sibling.pid, 0, 0)
    puppet.bpf(0, ARRAY_MAP, len(ARRAY_MAP))
    puppet.socket(socket.AF_INET, socket.SOCK_RAW | socket.SOCK_CLOEXEC, socket.IPPROTO_ICMP)
    puppet.socket(socket.AF_PACKET, socket.SOCK_DGRAM, 0)
    puppet.socket(socket.AF_NETLINK, socket.SOCK_RAW, 0)  # how any program lists its addresses
    puppet.setresuid(NOBODY, NOBODY, NOBODY)
    puppet.touch("after")
    puppet.finish()
    events = whole_record(sandbox)

    names = "unshare mount mount umount setns ptrace bpf raw_socket raw_socket setuid"
    assert calls(events) == [(name, None) for name in names.split()]
    assert events.of("boundary.call", process__pid=puppet.pid) == events.of("boundary.call")
    assert events.one("boundary.call", call="mount", path=sandbox.home)["from"] == "scratch"
    assert events.one("file.write")["process"]["uid"] == NOBODY


@pytest.mark.kernel
def test_refused_calls_carry_their_error(sandbox, puppet):
    sibling = Puppet(sandbox.spawn)
    namespace = puppet.open("/proc/self/ns/net", os.O_RDONLY)
    puppet.setuid(NOBODY)
    attempts = {
        "mount": ["mount", "none", sandbox.home, "tmpfs", 0, None],
        "unshare": ["unshare", CLONE_NEWNET],
        "setns": ["setns", namespace, CLONE_NEWNET],
        "ptrace": ["ptrace", PTRACE_SEIZE, sibling.pid, 0, 0],
        "raw_socket": ["socket", socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP],
        "setuid": ["setuid", 0],
    }
    assert {puppet.fails(*call) for call in attempts.values()} == {"EPERM"}
    assert calls(whole_record(sandbox))[1:] == [(name, "EPERM") for name in attempts]


@pytest.mark.kernel
def test_setting_the_uid_that_a_process_has_is_no_change(sandbox, puppet):
    puppet.setresuid(-1, 0, -1)  # posix_spawn and make do this for every child
    assert calls(whole_record(sandbox)) == []


@pytest.mark.guest
def test_loading_a_module(sandbox, puppet):
    (sandbox.work / "empty.ko").write_bytes(bytes(64))
    module = puppet.open("empty.ko", os.O_RDONLY)
    puppet.setuid(NOBODY)
    assert puppet.fails("finit_module", module, "", 0) == "EPERM"
    assert puppet.fails("init_module", bytes(64), 64, "") == "EPERM"
    assert calls(whole_record(sandbox))[1:] == [("module_load", "EPERM")] * 2
