"""The kernels and the root file system that guests boot. Each is made once, in the cache."""

import fcntl
import hashlib
import lzma
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.paths import CACHE, ROOT

KERNEL_PACKAGES = {"6.1": "linux-image-cloud-amd64", "6.12": "linux-image-6.12-cloud-amd64"}
BOOT_MODULES = ["virtio_pci", "virtiofs", "overlay"]


def output_of(*argv: str | Path, cwd: Path | None = None, feed: str = "") -> str:
    environment = os.environ | {"LC_ALL": "C", "PATH": f"{os.environ['PATH']}:/usr/sbin"}
    return subprocess.run(
        argv, cwd=cwd, env=environment, input=feed, capture_output=True, text=True, check=True
    ).stdout


def cached(name: str, make: Callable[[Path], None]) -> Path:
    """The cache's folder of that name, which `make` fills the first time."""
    folder = CACHE / "guest" / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            print(f"guest: making {folder}", file=sys.stderr)
            partial = Path(f"{folder}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            make(partial)
            partial.rename(folder)
    return folder


@dataclass
class Kernel:
    folder: Path

    @property
    def image(self) -> Path:
        return next(self.folder.glob("boot/vmlinuz-*"))

    @property
    def release(self) -> str:
        return self.image.name.removeprefix("vmlinuz-")

    @property
    def modules(self) -> Path:
        return self.folder / "lib/modules"

    def write_initramfs(self, archive: Path) -> None:
        """Busybox, `init`, and the modules that reach the host's files, numbered in load order."""
        tree = archive.with_suffix(".tree")
        (tree / "modules").mkdir(parents=True)
        shutil.copy("/bin/busybox", tree)
        shutil.copy(Path(__file__).with_name("init"), tree)
        plan = output_of(
            "modprobe", "-d", self.folder, "-S", self.release, "-a", "-D", *BOOT_MODULES
        )
        for number, path in enumerate(dict.fromkeys(re.findall(r"insmod (.*\.ko\S*)", plan))):
            code = Path(path).read_bytes()
            code = lzma.decompress(code) if path.endswith(".xz") else code
            (tree / f"modules/{number:02}.ko").write_bytes(code)
        names = "".join(f"{path.relative_to(tree)}\n" for path in sorted(tree.rglob("*")))
        output_of("cpio", "-o", "-H", "newc", "-O", archive, cwd=tree, feed=names)


def update_package_lists() -> None:
    # One unreachable third-party source must not stop us; a missing package fails later.
    subprocess.run(["apt-get", "-qq", "update"], capture_output=True, check=False)


def kernel(series: str) -> Kernel:
    """Debian's cloud kernel of that series, unpacked but not installed."""

    def unpack(folder: Path) -> None:
        update_package_lists()
        package = output_of("apt-cache", "depends", KERNEL_PACKAGES[series]).split("Depends:")[1]
        output_of("apt-get", "download", package.split()[0], cwd=folder)
        archive = next(folder.glob("*.deb"))
        output_of("dpkg-deb", "-x", archive, folder)
        archive.unlink()
        if not (folder / "lib").exists():
            (folder / "lib").symlink_to("usr/lib")
        output_of("depmod", "-b", folder, Kernel(folder).release)

    return Kernel(cached(f"linux-{series}", unpack))


def engines_root() -> Path:
    """A Debian 12 system with systemd and container engines, and no compiler."""
    listing = (ROOT / "tests/guest/engines.txt").read_text()
    packages = ",".join(sorted(re.sub("#.*", "", listing).split()))

    def bootstrap(folder: Path) -> None:
        update_package_lists()
        mirror = output_of(ROOT / "tools/debian-mirror").strip()
        # In a mount namespace, so that an interrupted run leaves no /dev or /proc in the cache.
        output_of(
            *("unshare", "--mount", "mmdebstrap", "--variant=apt", f"--include={packages}"),
            *("--dpkgopt=force-unsafe-io", "bookworm", folder, mirror),
        )

    return cached(f"engines-{hashlib.sha256(packages.encode()).hexdigest()[:12]}", bootstrap)
