"""The CLI on a pseudo-terminal."""

import contextlib
import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import unicodedata
from typing import Any, Self

from harness.commands import ENVIRONMENT, words
from harness.paths import ATRACE
from harness.waiting import PATIENCE, wait_for

STYLE = re.compile(r"\x1b\[[0-9;]*m")


def columns_of(line: str) -> int:
    plain = STYLE.sub("", line)
    return sum(2 if unicodedata.east_asian_width(character) == "W" else 1 for character in plain)


class Terminal:
    def __init__(self, *arguments: Any, width: int = 80, **variables: str) -> None:
        self.master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 24, width, 0, 0))
        self._received = b""
        self.process = subprocess.Popen(
            words(["setsid", "--ctty", ATRACE, *arguments]),
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env=ENVIRONMENT | {"TERM": "xterm", "PAGER": "cat"} | variables,
        )
        os.close(slave)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self.master)

    def _read(self, timeout: float) -> bool:
        chunk = b""
        # A closed terminal reads as EIO.
        with contextlib.suppress(OSError):
            if select.select([self.master], [], [], timeout)[0]:
                chunk = os.read(self.master, 1 << 16)
        self._received += chunk
        return bool(chunk)

    @property
    def output(self) -> str:
        """All that has been printed so far."""
        while self._read(0):
            pass
        return self._received.decode(errors="replace").replace("\r\n", "\n")

    @property
    def echoes(self) -> bool:
        return bool(termios.tcgetattr(self.master)[3] & termios.ECHO)

    def expect(self, text: str) -> None:
        wait_for(lambda: text in STYLE.sub("", self.output), f"{text!r} on the terminal")

    def press(self, keys: str) -> None:
        os.write(self.master, keys.encode())

    def finish(self, status: int = 0) -> str:
        while self._read(PATIENCE):
            pass
        assert self.process.wait(PATIENCE) == status
        return self.output


def on_terminal(*arguments: Any, width: int = 80, **variables: str) -> str:
    with Terminal(*arguments, width=width, **variables) as terminal:
        return terminal.finish()
