"""A watched cgroup, and the programs that a test runs in it."""

import os
import subprocess
import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from harness import cgroups, commands
from harness.events import Event, Events
from harness.paths import PYTHON
from harness.waiting import wait_for

if TYPE_CHECKING:
    from harness.node import Node


class Sandbox:
    """Made by Node.sandbox(). Its programs start in `work`, with `home` as their HOME."""

    def __init__(self, node: "Node", name: str) -> None:
        self.node = node
        self.name = name
        self.cgroup = f"{node.cgroup}/{name}"
        self.folder = cgroups.folder_of(self.cgroup)
        self.work = node.scratch / "work" / name
        self.home = node.scratch / "homes" / name
        self._children: list[subprocess.Popen[Any]] = []
        for folder in (self.work, self.home):
            folder.mkdir(parents=True, exist_ok=True)
            folder.chmod(0o777)
        self.folder.mkdir()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def _options(
        self, before: Callable[[], object] | None = None, uid: int | None = None, **options: Any
    ) -> dict[str, Any]:
        procs = str(self.folder / "cgroup.procs")

        # Joining between fork and exec costs no extra program, and adds none to the record.
        def join() -> None:
            descriptor = os.open(procs, os.O_WRONLY)
            if before:
                before()
            if uid is not None:
                os.setgroups([])
                os.setgid(uid)
                os.setuid(uid)
            os.write(descriptor, b"0")

        env = commands.ENVIRONMENT | {"HOME": str(self.home)} | options.pop("env", {})
        return {"cwd": self.work, "env": env, "preexec_fn": join} | options

    def run(self, *argv: Any, **options: Any) -> commands.Result:
        """As commands.run, inside. `before()` and the change to `uid` happen before it joins."""
        return commands.run(*argv, **self._options(**options))

    def sh(self, script: str, *arguments: Any, **options: Any) -> commands.Result:
        return self.run("/bin/sh", "-ec", textwrap.dedent(script), "sh", *arguments, **options)

    def python(self, code: str, *arguments: Any, **options: Any) -> commands.Result:
        return self.run(*PYTHON, "-c", textwrap.dedent(code), *arguments, **options)

    def spawn(self, *argv: Any, **options: Any) -> subprocess.Popen[Any]:
        """Starts a program inside, and leaves it running until the sandbox is removed."""
        options.setdefault("stdin", subprocess.DEVNULL)
        self._children.append(subprocess.Popen(commands.words(argv), **self._options(**options)))
        return self._children[-1]

    def set(self, file: str, value: object) -> None:
        """Writes to one of the cgroup's files, such as memory.max."""
        (self.folder / file).write_text(str(value))

    def remove(self) -> None:
        """Kills what still runs, and removes the cgroup."""
        cgroups.remove(self.folder)
        for child in self._children:
            child.kill()  # in case it has moved out
            child.wait()

    def events(self) -> Events:
        """What is stored so far."""
        return self.node.events(self.name)

    def wait_event(self, kind: str, /, **fields: Any) -> Event:
        return self.node.wait_event(self.name, kind, **fields)

    def end(self) -> Events:
        """Removes the sandbox, waits for its session to end, and returns the whole of it."""
        self.remove()
        return self.node.wait_ended(self.name)

    def row(self) -> Event:
        """The session's row in `atrace ls`: its id, file, state and so on."""
        return wait_for(
            lambda: Events(self.node.json("ls", "--json")).of(name=self.name),
            f"{self.name} to be listed",
        )[0]
