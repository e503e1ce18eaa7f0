"""The views, on recordings of real programs."""

import subprocess

from harness.paths import ATRACE
from harness.waiting import PATIENCE, wait_for

GIT = "git -c user.name=test -c user.email=test@example.test"


def test_a_clone_folds_and_the_edits_after_it_do_not(sandbox, node):
    sandbox.sh(f"""
        git init -q origin && cd origin
        for name in $(seq 100); do echo old >file$name; done
        git add . && {GIT} commit -qm start && cd ..
        git clone -q origin copy
        sed -i s/old/new/ copy/file7
        rm copy/file8
    """)
    sandbox.end()
    timeline = node.atrace("timeline", sandbox.name).stdout
    after_clone = timeline.partition("run git clone")[2].splitlines()
    assert len(after_clone) <= 8, timeline
    assert f"write {sandbox.work}/copy/file7" in timeline
    changes = {
        row["path"]: (row["change"], row["by"]["name"])
        for row in node.json("files", sandbox.name, "--json")
        if row["by"]["name"] in ("sed", "rm")
    }
    assert changes == {
        f"{sandbox.work}/copy/file7": ("modified", "sed"),
        f"{sandbox.work}/copy/file8": ("deleted", "rm"),
    }


def test_following_a_running_sandbox(sandbox, node, tmp_path):
    sandbox.sh("touch first")
    sandbox.wait_event("file.write")
    output = tmp_path / "output"
    with output.open("w") as sink:
        arguments = ["timeline", "--follow", sandbox.name, "--dir", node.dir]
        follower = subprocess.Popen([ATRACE, *arguments], stdout=sink)
    try:
        wait_for(lambda: "/first" in output.read_text())
        sandbox.sh("touch second")
        wait_for(lambda: "/second" in output.read_text())
        sandbox.end()
        assert follower.wait(PATIENCE) == 0
    finally:
        follower.kill()
    assert output.read_text().count("/first") == 1
    assert " end " in output.read_text().splitlines()[-1]
