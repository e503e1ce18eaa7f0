"""Drives tests/programs/puppet.c: a process in a sandbox that makes one system call at a time.

`puppet.mkdirat(folder, "name", 0o755)` makes that very call and returns its result, or raises
OSError. Text and bytes are passed by address, a list as an array of addresses, and a bytearray
is filled in by the call.
"""

import contextlib
import errno
import functools
import os
import re
import socket
import struct
from collections.abc import Callable, Iterator, Sequence
from mmap import MAP_ANON, MAP_PRIVATE, PROT_WRITE
from pathlib import Path
from subprocess import PIPE
from typing import Any

from harness.paths import program

AT_FDCWD = -100
AT_REMOVEDIR = 0x200
AT_EMPTY_PATH = 0x1000
CLONE_NEWNS = 0x20000
CLONE_NEWUSER = 0x10000000
CLONE_NEWPID = 0x20000000
CLONE_NEWNET = 0x40000000
MS_RDONLY = 1
MS_REMOUNT = 32
MS_BIND = 4096
MS_REC = 1 << 14
MS_PRIVATE = 1 << 18
CREATE = os.O_WRONLY | os.O_CREAT
NOBODY = 65534

Text = str | bytes | Path
Address = tuple[str, int] | str | Path


@functools.cache
def call_numbers(bits: int) -> dict[str, int]:
    header = Path(f"/usr/include/x86_64-linux-gnu/asm/unistd_{bits}.h").read_text()
    return {name: int(number) for name, number in re.findall(r"__NR_(\w+) (\d+)", header)}


def family_of(ip: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in ip else socket.AF_INET


def socket_address(address: Address) -> bytes:
    """A struct sockaddr, for an (ip, port) pair or a Unix socket's path."""
    if not isinstance(address, tuple):
        return struct.pack("H", socket.AF_UNIX) + os.fsencode(address)
    ip, port = address[:2]
    family = family_of(ip)
    head = struct.pack("H", family) + struct.pack("!H", port)
    if family == socket.AF_INET:
        return head + socket.inet_pton(family, ip) + bytes(8)
    return head + bytes(4) + socket.inet_pton(family, ip) + bytes(4)


class Puppet:
    def __init__(self, start: Callable[..., Any], bits: int = 64, **options: Any) -> None:
        """`start` is a sandbox's `spawn`, and takes the options; or Popen, to stay outside."""
        self.exe = program("puppet" if bits == 64 else "puppet32")
        self.process = start(self.exe, stdin=PIPE, stdout=PIPE, **options)
        self.pid = self.process.pid
        self.bits = bits
        self._memory_address = self._read_result()

    def __getattr__(self, name: str) -> Callable[..., int]:
        if name not in call_numbers(self.bits):
            raise AttributeError(name)
        return functools.partial(self.call, name)

    def _read_result(self) -> int:
        reply = self.process.stdout.read(8)
        if not reply:
            raise EOFError("the puppet has ended")
        return int.from_bytes(reply, "little", signed=True)

    def _place(self, value: Any, memory: bytearray) -> int:
        """The number that stands for `value` in a call, once it is laid out in `memory`."""
        if value is None or isinstance(value, int):
            return value or 0
        if isinstance(value, list):
            addresses = [self._place(item, memory) for item in value] + [0]
            value = struct.pack(f"{len(addresses)}{'Q' if self.bits == 64 else 'I'}", *addresses)
        address = self._memory_address + len(memory)
        memory += value if isinstance(value, bytearray) else os.fsencode(value)
        memory += bytes(8 - len(memory) % 8)
        return address

    def begin(self, name: str, *arguments: Any) -> tuple[list[int], int]:
        """Sends a call without waiting for it; returns its numeric arguments and memory size."""
        memory = bytearray()
        words = [self._place(argument, memory) for argument in arguments]
        padded = words + [0] * (6 - len(words))
        request = struct.pack("8q", call_numbers(self.bits)[name], *padded, len(memory))
        self.process.stdin.write(request + memory)
        self.process.stdin.flush()
        return words, len(memory)

    def call(self, name: str, *arguments: Any) -> int:
        words, length = self.begin(name, *arguments)
        result = self._read_result()
        memory = self.process.stdout.read(length)
        for argument, address in zip(arguments, words, strict=True):
            if isinstance(argument, bytearray):
                start = address - self._memory_address
                argument[:] = memory[start : start + len(argument)]
        if -4096 < result < 0:
            raise OSError(-result, f"{name}: {os.strerror(-result)}")
        return result

    def fails(self, name: str, *arguments: Any) -> str:
        """Makes a call that must fail, and returns the name of its errno."""
        try:
            self.call(name, *arguments)
        except OSError as error:
            return errno.errorcode[error.errno or 0]
        raise AssertionError(f"{name} succeeded")

    def become(self, name: str, *arguments: Any) -> None:
        """Execs another puppet, by execve or execveat, and goes on with that one."""
        self.begin(name, *arguments)
        self._memory_address = self._read_result()
        assert self._memory_address > 0, os.strerror(-self._memory_address)

    @contextlib.contextmanager
    def child(self) -> Iterator[None]:
        """Calls in the block are made by a forked child; the block must end it, by exec or exit."""
        memory_address = self._memory_address
        self.call("fork")
        yield
        assert self._read_result() > 0, "the child's last call failed"
        self._memory_address = memory_address

    def run(self, path: Text, argv: Sequence[Text] = (), environment: Sequence[Text] = ()) -> None:
        """Runs a program, which must print nothing, in a child."""
        with self.child():
            self.begin("execve", path, list(argv or [path]), list(environment))

    def finish(self) -> None:
        self.process.stdin.close()
        self.process.stdout.close()
        self.process.wait()

    def keep(self, *values: Text) -> list[int]:
        """Copies values to memory that later calls leave alone, and returns their addresses."""
        ends = bytearray(8)
        self.pipe(ends)
        source, sink = struct.unpack("2i", ends)
        addresses = []
        for value in map(os.fsencode, values):
            addresses.append(
                self.mmap(0, len(value) + 1, PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0)
            )
            self.read(source, addresses[-1], self.write(sink, value, len(value)))
        return addresses

    def view_of(self, path: Path) -> Path:
        """Where the test finds a path of the puppet's mount namespace."""
        return Path(f"/proc/{self.pid}/root{path}")

    def touch(self, path: Text) -> None:
        self.close(self.open(path, CREATE, 0o644))

    def enter_mount_namespace(self) -> None:
        self.unshare(CLONE_NEWNS)
        self.mount(None, "/", None, MS_REC | MS_PRIVATE, None)

    def call_with_address(self, name: str, descriptor: int, address: Address) -> int:
        packed = socket_address(address)
        return self.call(name, descriptor, packed, len(packed))

    def dial(self, address: Address, kind: int = socket.SOCK_STREAM) -> int:
        """A connected socket. If `kind` includes SOCK_NONBLOCK, the connect is only begun."""
        family = family_of(address[0]) if isinstance(address, tuple) else socket.AF_UNIX
        descriptor = self.socket(family, kind, 0)
        with contextlib.suppress(BlockingIOError):
            self.call_with_address("connect", descriptor, address)
        return descriptor

    def bound(self, ip: str, port: int, kind: int) -> int:
        descriptor = self.socket(family_of(ip), kind, 0)
        self.call_with_address("bind", descriptor, (ip, port))
        return descriptor

    def local_port(self, descriptor: int) -> int:
        address = bytearray(28)
        self.getsockname(descriptor, address, struct.pack("i", len(address)))
        return int.from_bytes(address[2:4], "big")

    def send(self, descriptor: int, payload: str | bytes, address: Address = "") -> None:
        packed = socket_address(address) if address else None
        sent = self.sendto(descriptor, payload, len(payload), 0, packed, len(packed or b""))
        assert sent == len(payload)

    def send_in_segments(self, descriptor: int, *segments: str | bytes) -> None:
        self.setsockopt(descriptor, socket.SOL_TCP, socket.TCP_NODELAY, struct.pack("i", 1), 4)
        for segment in segments:
            self.send(descriptor, segment)

    def receive(self, descriptor: int, length: int = 4096, flags: int = 0) -> bytes:
        payload = bytearray(length)
        return bytes(payload[: self.recvfrom(descriptor, payload, length, flags, None, None)])

    def wait_for_connect(self, descriptor: int) -> None:
        self.poll(struct.pack("ihh", descriptor, 4, 0), 1, -1)
