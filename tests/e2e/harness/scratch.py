"""Scratch folders."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def _unmount_below(folder: Path) -> None:
    with open("/proc/self/mounts", errors="replace") as mounts:
        points = [line.split()[1] for line in mounts]
    for point in reversed(points):
        if Path(point).is_relative_to(folder):
            subprocess.run(["umount", "--lazy", point], check=True)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A folder that every user can reach. It is removed afterwards, with any mounts in it."""
    folder = Path(tempfile.mkdtemp(prefix="atrace-")).resolve()
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        _unmount_below(folder)
        shutil.rmtree(folder)
