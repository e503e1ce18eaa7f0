"""Cgroups of the v2 hierarchy, named by their path from its root."""

import errno
import functools
import os
from pathlib import Path

from harness.waiting import wait_for


@functools.cache
def mount_point() -> Path:
    with open("/proc/self/mounts", errors="replace") as mounts:
        for line in mounts:
            _, point, kind, *_ = line.split()
            if kind == "cgroup2":
                return Path(point)
    raise FileNotFoundError("no cgroup v2 hierarchy is mounted")


def folder_of(cgroup: str) -> Path:
    return mount_point() / cgroup.lstrip("/")


def delegate_controllers(folder: Path) -> None:
    """Lets the cgroups below `folder` have limits, where the hierarchy has controllers."""
    offered = set((folder / "cgroup.controllers").read_text().split())
    for controller in offered & {"cpu", "memory", "pids"}:
        (folder / "cgroup.subtree_control").write_text(f"+{controller}")


def _remove_if_empty(folder: Path) -> bool:
    try:
        for below, _, _ in os.walk(folder, topdown=False):
            os.rmdir(below)
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.ENOENT):
            raise
    return not folder.exists()


def remove(folder: Path) -> None:
    """Kills whatever runs in a cgroup that the test made, and removes it and those below."""
    if not _remove_if_empty(folder):
        (folder / "cgroup.kill").write_text("1")
        wait_for(lambda: _remove_if_empty(folder), f"{folder} to empty")
