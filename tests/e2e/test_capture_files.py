"""Every way to change a file gives the same event, with the path that the sandbox sees."""

import base64
import mmap
import os
import stat
import struct

import pytest

from harness import lanes
from harness.puppet import (
    AT_EMPTY_PATH,
    AT_FDCWD,
    AT_REMOVEDIR,
    CREATE,
    MS_BIND,
    MS_RDONLY,
    MS_REMOUNT,
    NOBODY,
    Puppet,
)
from harness.record import file_event, file_events, whole_record

pytestmark = pytest.mark.kernel

RENAME_EXCHANGE = 2
AT_SYMLINK_FOLLOW = 0x400
PATH_LIMIT = 4096
both_word_sizes = pytest.mark.parametrize("bits", [64, 32])


@both_word_sizes
def test_opens_for_writing(sandbox, bits):
    puppet, work = Puppet(sandbox.spawn, bits), sandbox.work
    folder = puppet.open(work, os.O_PATH)
    puppet.open("a", CREATE | os.O_TRUNC, 0o644)
    puppet.open(work / "a", CREATE | os.O_APPEND, 0o644)
    puppet.open("a", os.O_RDWR | os.O_TRUNC)
    puppet.open("a", os.O_RDONLY | os.O_TRUNC)
    puppet.creat("b", 0o644)
    puppet.openat(folder, "c", os.O_RDONLY | os.O_CREAT, 0o644)
    puppet.openat2(folder, "d", struct.pack("3Q", CREATE, 0o644, 0), 24)
    puppet.mknodat(folder, "e", stat.S_IFREG | 0o644, 0)
    (work / "alias").symlink_to("b")
    puppet.open("alias", os.O_WRONLY)
    events = whole_record(sandbox)

    assert file_events(events) == [
        file_event("write", work / "a", created=True),
        file_event("write", work / "a"),
        file_event("write", work / "a", truncated=True),
        file_event("write", work / "a", truncated=True),
        *(file_event("write", work / name, created=True) for name in "bcde"),
        file_event("write", work / "b"),
    ]
    assert all({"created", "truncated"} <= write.keys() for write in events.of("file"))
    assert events.of("file", process__pid=puppet.pid, process__exe=puppet.exe) == events.of("file")


@both_word_sizes
def test_changes_of_name(sandbox, bits):
    puppet, work = Puppet(sandbox.spawn, bits), sandbox.work
    (work / "a").touch()
    puppet.mkdir("sub/", 0o755)
    folder, sub = puppet.open("sub", os.O_PATH), work / "sub"
    puppet.mkdirat(folder, "inner", 0o755)
    puppet.rename("./a", work / "b")
    puppet.renameat(AT_FDCWD, "b", folder, "c")
    puppet.link("sub//c", "d")
    puppet.linkat(folder, "c", folder, "../e", 0)
    puppet.symlink("../anywhere", "f")
    puppet.symlinkat("/nowhere", folder, "g")
    puppet.renameat2(AT_FDCWD, "f", folder, "g", RENAME_EXCHANGE)
    puppet.unlink("f")
    puppet.unlinkat(folder, "c", 0)
    puppet.unlinkat(folder, "inner", AT_REMOVEDIR)
    puppet.unlink(sub / "g")
    puppet.rmdir("sub")

    assert file_events(whole_record(sandbox)) == [
        file_event("mkdir", sub),
        file_event("mkdir", sub / "inner"),
        file_event("rename", work / "b", work / "a"),
        file_event("rename", sub / "c", work / "b"),
        file_event("link", work / "d", sub / "c"),
        file_event("link", work / "e", sub / "c"),
        file_event("link", work / "f", "../anywhere", symbolic=True),
        file_event("link", sub / "g", "/nowhere", symbolic=True),
        file_event("rename", sub / "g", work / "f", exchange=True),
        file_event("delete", work / "f"),
        file_event("delete", sub / "c"),
        file_event("delete", sub / "inner", directory=True),
        file_event("delete", sub / "g"),
        file_event("delete", sub, directory=True),
    ]


@both_word_sizes
def test_changes_of_mode_owner_and_size(sandbox, bits):
    puppet, path = Puppet(sandbox.spawn, bits), sandbox.work / "a"
    file = puppet.open("a", CREATE | 0o100000, 0o644)  # O_LARGEFILE, which 32-bit calls need
    puppet.chown("a", 1, 2)
    puppet.lchown("a", -1, 3)
    puppet.fchown(file, 4, -1)
    puppet.fchownat(AT_FDCWD, "a", 5, 6, 0)
    puppet.fchownat(file, "", 7, 8, AT_EMPTY_PATH)
    puppet.truncate("a", 12345)
    puppet.ftruncate(file, 0)
    if bits == 32:
        puppet.chown32("a", 100000, 100001)
        puppet.ftruncate64(file, 1, 1)
    else:
        puppet.chown("a", 100000, 100001)
        puppet.ftruncate(file, 2**32 + 1)
    puppet.chmod("a", 0o600)
    puppet.fchmod(file, 0)
    puppet.fchmodat(AT_FDCWD, path, 0o4755)

    assert file_events(whole_record(sandbox))[1:] == [
        *(file_event("attr", path, owner=owner) for owner in ("1:2", "-1:3", "4:-1", "5:6", "7:8")),
        file_event("attr", path, size=12345),
        file_event("attr", path, size=0),
        file_event("attr", path, owner="100000:100001"),
        file_event("attr", path, size=2**32 + 1),
        *(file_event("attr", path, mode=mode) for mode in ("0600", "0000", "4755")),
    ]


def test_every_way_to_fill_a_file(sandbox, puppet):
    (sandbox.work / "source").write_text("data")
    source, ends = puppet.open("source", os.O_RDONLY), bytearray(8)
    puppet.pipe(ends)
    pipe_out, pipe_in = struct.unpack("2i", ends)
    puppet.write(pipe_in, "data", 4)

    def through_memory(file):
        puppet.fallocate(file, 0, 0, 4)
        address = puppet.mmap(0, 4, mmap.PROT_WRITE, mmap.MAP_SHARED, file, 0)
        puppet.pread64(source, address, 4, 0)

    ways = {
        "write": lambda file: puppet.write(file, "data", 4),
        "sendfile": lambda file: puppet.sendfile(file, source, bytes(8), 4),
        "splice": lambda file: puppet.splice(pipe_out, None, file, None, 4, 0),
        "copy": lambda file: puppet.copy_file_range(source, bytes(8), file, None, 4, 0),
        "mmap": through_memory,
    }
    for name, fill in ways.items():
        fill(puppet.open(name, os.O_RDWR | os.O_CREAT, 0o644))
        assert (sandbox.work / name).read_text() == "data"
    assert file_events(whole_record(sandbox)) == [
        file_event("write", sandbox.work / name, created=True) for name in ways
    ]


def test_a_nameless_file_is_seen_when_it_is_linked(sandbox, puppet):
    file = puppet.open(".", os.O_TMPFILE | os.O_WRONLY, 0o644)
    puppet.linkat(AT_FDCWD, f"/proc/self/fd/{file}", AT_FDCWD, "named", AT_SYMLINK_FOLLOW)
    assert whole_record(sandbox).one("file.link")["path"] == str(sandbox.work / "named")


def test_reads_devices_and_ordinary_failures_are_no_events(sandbox, puppet):
    (sandbox.work / "plain").touch()
    (sandbox.work / "full/inner").mkdir(parents=True)
    os.mkfifo(sandbox.work / "fifo")
    puppet.open("plain", os.O_RDONLY)
    puppet.open("plain", os.O_RDONLY | os.O_CREAT, 0o644)
    puppet.open("plain", os.O_PATH | os.O_WRONLY)
    puppet.open("/dev/null", CREATE | os.O_TRUNC, 0o644)
    puppet.open("fifo", os.O_RDWR)
    assert puppet.fails("open", "missing/a", CREATE, 0o644) == "ENOENT"
    assert puppet.fails("open", "plain", CREATE | os.O_EXCL, 0o644) == "EEXIST"
    assert puppet.fails("unlink", "missing") == "ENOENT"
    assert puppet.fails("mkdir", "full", 0o755) == "EEXIST"
    assert puppet.fails("rmdir", "full") == "ENOTEMPTY"
    assert puppet.fails("rename", "plain", "full") == "EISDIR"
    assert puppet.fails("unlink", None) == "EFAULT"
    assert file_events(whole_record(sandbox)) == []


@both_word_sizes
def test_operations_refused_by_permissions(sandbox, bits):
    puppet, closed = Puppet(sandbox.spawn, bits), sandbox.work / "closed"
    closed.mkdir()
    (closed / "a").touch()
    puppet.chdir(closed)
    puppet.setuid(NOBODY)
    refused = [
        (["open", "a", os.O_WRONLY], file_event("write", closed / "a")),
        (["open", "b", CREATE, 0o644], file_event("write", closed / "b")),
        (["unlink", "a"], file_event("delete", closed / "a")),
        (["mkdir", "b", 0o755], file_event("mkdir", closed / "b")),
        (["rename", "a", "b"], file_event("rename", closed / "b", closed / "a")),
        (["link", "a", "b"], file_event("link", closed / "b", closed / "a")),
        (["chmod", "a", 0o666], file_event("attr", closed / "a", mode="0666")),
        (["chown", "a", 1, 1], file_event("attr", closed / "a", owner="1:1")),
        (["truncate", "a", 1], file_event("attr", closed / "a", size=1)),
    ]
    if bits == 32:
        refused.append(
            (["truncate64", "a", 1, 1], file_event("attr", closed / "a", size=2**32 + 1))
        )
    expected = [event | {"error": puppet.fails(*call)} for call, event in refused]
    assert {event["error"] for event in expected} == {"EACCES", "EPERM"}
    assert file_events(whole_record(sandbox)) == expected


def test_operations_refused_by_a_read_only_mount(sandbox, puppet):
    work = sandbox.work
    (work / "a").touch()
    puppet.enter_mount_namespace()
    puppet.mount(work, work, None, MS_BIND, None)
    puppet.mount(None, work, None, MS_REMOUNT | MS_BIND | MS_RDONLY, None)
    refused = [
        (["open", work / "a", os.O_WRONLY], file_event("write", work / "a")),
        (["open", work / "b", CREATE, 0o644], file_event("write", work / "b")),
        (["unlink", work / "a"], file_event("delete", work / "a")),
        (["mkdir", work / "b", 0o755], file_event("mkdir", work / "b")),
        (["rename", work / "a", work / "b"], file_event("rename", work / "b", work / "a")),
        (["chmod", work / "a", 0o600], file_event("attr", work / "a", mode="0600")),
    ]
    assert {puppet.fails(*call) for call, _ in refused} == {"EROFS"}
    assert file_events(whole_record(sandbox)) == [
        event | {"error": "EROFS"} for _, event in refused
    ]


def test_reads_of_sensitive_files(sandbox, puppet):
    names = [".ssh/id_ed25519", ".aws/credentials", ".npmrc", ".netrc", ".docker/config.json"]
    secrets = [sandbox.home / name for name in names] + [sandbox.work / ".env"]
    for path in [*secrets, sandbox.work / "notes.env.md"]:
        path.parent.mkdir(exist_ok=True)
        path.write_text("dummy")
        path.chmod(0o600)
        puppet.open(path, os.O_RDONLY)
    (sandbox.work / "innocent").symlink_to(secrets[0])
    puppet.open("innocent", os.O_RDONLY)
    environ = f"/proc/{Puppet(sandbox.spawn).pid}/environ"
    puppet.open(environ, os.O_RDONLY)
    puppet.setuid(NOBODY)
    assert puppet.fails("open", secrets[1], os.O_RDONLY) == "EACCES"

    assert file_events(whole_record(sandbox)) == [
        *(file_event("read", path) for path in [*secrets, secrets[0], environ]),
        file_event("read", secrets[1], error="EACCES"),
    ]


def test_paths_through_a_tmpfs_a_bind_mount_and_a_chroot(sandbox, puppet):
    memory, bound, real = (sandbox.work / name for name in ("memory", "bound", "real/deep"))
    for folder in (memory, bound, real):
        folder.mkdir(parents=True)
    puppet.enter_mount_namespace()
    puppet.mount("none", memory, "tmpfs", 0, None)
    puppet.mount(real, bound, None, MS_BIND, None)
    for folder in (memory, bound):
        puppet.chdir(folder)
        puppet.touch("a")
        puppet.unlink("a")
    puppet.chroot(sandbox.work)
    puppet.touch("a")
    puppet.unlink("/bound/a")
    puppet.chdir("/")
    puppet.touch("a")
    puppet.unlink("a")

    assert file_events(whole_record(sandbox)) == [
        event
        for path in (memory / "a", bound / "a", "/bound/a", "/a")
        for event in (file_event("write", path, created=True), file_event("delete", path))
    ]


def test_an_overlay_root_shows_no_backing_paths(sandbox, puppet):
    layers = sandbox.work
    puppet.enter_mount_namespace()
    puppet.mount("none", layers, "tmpfs", 0, None)
    for name in ("lower/etc", "upper", "work", "root"):
        puppet.view_of(layers / name).mkdir(parents=True)
    for name in ("old", "doomed", "mode"):
        puppet.view_of(layers / "lower/etc" / name).write_text("lower")
    options = f"lowerdir={layers}/lower,upperdir={layers}/upper,workdir={layers}/work"
    puppet.mount("overlay", layers / "root", "overlay", 0, options)
    puppet.chroot(layers / "root")
    puppet.chdir("/etc")
    puppet.touch("a")
    puppet.rename("a", "b")
    puppet.unlink("b")
    puppet.write(puppet.open("old", os.O_WRONLY | os.O_APPEND), "more", 4)
    puppet.unlink("doomed")
    puppet.chmod("mode", 0o600)
    puppet.mkdir("folder", 0o755)

    assert file_events(whole_record(sandbox)) == [
        file_event("write", "/etc/a", created=True),
        file_event("rename", "/etc/b", "/etc/a"),
        file_event("delete", "/etc/b"),
        file_event("write", "/etc/old"),
        file_event("delete", "/etc/doomed"),
        file_event("attr", "/etc/mode", mode="0600"),
        file_event("mkdir", "/etc/folder"),
    ]


def test_deep_paths_are_whole_up_to_the_limit_then_cut(sandbox, puppet):
    folder, paths = str(sandbox.work), []

    def descend(name, times):
        nonlocal folder
        for _ in range(times):
            puppet.mkdir(name, 0o755)
            puppet.chdir(name)
            folder += f"/{name}"

    def create_and_remove(name):
        puppet.touch(name)
        puppet.unlink(name)
        paths.extend([f"{folder}/{name}"] * 2)

    descend("d", 150)
    create_and_remove("deep")
    descend("e" * 200, (PATH_LIMIT - len(folder) - 3) // 201)
    for length in (PATH_LIMIT - 1, PATH_LIMIT, PATH_LIMIT + 1):
        create_and_remove("f" * (length - len(folder) - 1))
    descend("g" * 255, 20)
    create_and_remove("end")

    events = whole_record(sandbox).of("file", type=lambda kind: kind != "file.mkdir")
    assert [(event["path"], event.get("cut")) for event in events] == [
        (path[-PATH_LIMIT:], {"path": len(path)} if len(path) > PATH_LIMIT else None)
        for path in paths
    ]


def test_names_that_are_not_utf8(sandbox, puppet):
    puppet.touch(b"a\xff\xfe")
    puppet.rename(b"a\xff\xfe", "plain é\n")
    write, rename = whole_record(sandbox).of("file")
    exact = base64.b64encode(bytes(sandbox.work) + b"/a\xff\xfe").decode()
    assert write["path"] == rename["from"] == f"{sandbox.work}/a\ufffd\ufffd"
    assert (write["raw"], rename["raw"]) == ({"path": exact}, {"from": exact})
    assert rename["path"] == f"{sandbox.work}/plain é\n"


def test_a_path_that_is_only_the_callers_word_says_so(sandbox, puppet):
    (sandbox.work / "real").mkdir()
    (sandbox.work / "alias").symlink_to("real")
    puppet.touch("alias/a")
    puppet.unlink("alias/a")
    paths = [(e["path"], e.get("resolved", True)) for e in whole_record(sandbox).of("file")]
    real, as_given = (f"{sandbox.work}/real/a", True), (f"{sandbox.work}/alias/a", False)
    assert paths == [real, real if lanes.SENSOR == "vfs" else as_given]
