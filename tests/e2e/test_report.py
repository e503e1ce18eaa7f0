"""`atrace report`, as a browser shows it."""

import pytest

from harness.browser import browser
from harness.commands import atrace
from harness.forge import FLUSH, forge, process, repeat, session, start, storm
from harness.stories import Story
from harness.waiting import wait_for

HOSTILE = "</script><!--<script><img src=x onerror=alert(1)>\"'&amp;{{data}}"


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with browser(tmp_path_factory.mktemp("chromium")) as opened:
        yield opened


@pytest.fixture
def show(tab, tmp_path):
    """Opens the report of a session file. The page must then give no cause for complaint."""

    def open_report(path, *arguments):
        page = tmp_path / "report.html"
        atrace("report", path, "--dir", tmp_path, "-o", page, *arguments)
        tab.open(page)
        return tab

    yield open_report
    assert tab.problems() == []


def incident(name="left-pad"):
    story = Story()
    git = story.shell.run("git clone r")
    git.run("git-upload-pack r").exit()
    git.write("/work/main.c").exit()
    story.wait(1)
    npm = story.shell.run("npm install", "/usr/bin/node")
    script = npm.run(["node", f"{name}.js"], package=f"npm:{name}@1.0.0")
    script.read(f"/home/me/.ssh/{name}").look_up(f"{name}.test")
    script.write(f"/home/me/{name}").connect("192.0.2.1", 80, host=f"{name}.test", flow=7)
    rule = {"rule_id": name, "title": f"Theft by {name}", "author": name, "level": "high"}
    script.do("finding", events=[story.last_seq], detail=name, **rule)
    script.do("http.request", flow=7, method="POST", url=f"http://{name}.test/").exit()
    origin = {"source": name, "hash": "sha512-AAAA", "hash_source": "declared"}
    npm.do("package.install", manager="npm", name=name, version="1.0.0", **origin).exit()
    story.add("agent.note", kind="note", claimed=True, text=name)
    story.wait(1)
    story.shell.run("make").exit(exit_code=2)
    return story


def test_the_page_tells_the_story(show, tmp_path):
    page = show(incident().save(tmp_path, "job-7"))
    assert page.text("h1") == "job-7"
    assert page.text(".badge") == "Verified: intact"
    assert page.text(".tile").split() == ["Findings", "1", "1", "high"]
    for section, words in {
        "findings": ["Theft by left-pad", "npm:left-pad@1.0.0"],
        "tree": ["node left-pad.js", "script of npm:left-pad@1.0.0", "exit 2"],
        "network": ["left-pad.test:80", "POST http://left-pad.test/"],
        "files": ["/home/me/left-pad", "created"],
        "packages": ["left-pad", "declared", "sha512-AAAA"],
        "secrets": ["/home/me/.ssh/left-pad", "SSH key"],
    }.items():
        assert [word for word in words if word not in page.text(f"#{section}")] == []


def test_the_timeline_zooms_filters_and_unfolds(show, tmp_path):
    story = incident()
    page = show(story.save(tmp_path))
    everything = f"{story.last_seq + 1} of {story.last_seq + 1} events"
    assert page.text("#count") == everything
    assert "git-upload-pack" not in page.text("#lanes")
    page.click("#lanes .row:nth-child(3) .fold")
    assert "git-upload-pack" in page.text("#lanes")

    page.drag("#ticks", 0.4, 0.6)
    assert "npm install" in page.text("#events")
    assert "git clone" not in page.text("#events")
    page.click("#zoom-reset")
    assert page.text("#count") == everything
    page.click("#lanes .row:nth-child(3) .label")
    assert "git clone" in page.text("#events")
    assert "npm install" not in page.text("#events")
    page.type("#search", "MAIN.c")
    assert page.text("#count").startswith("1 of ")

    page.click("#events .row")
    assert "/work/main.c" in page.text("#selected")
    page.click("#findings a")
    wait_for(lambda: "Theft by left-pad" in page.text("#selected"), "the finding to be selected")
    assert "under npm install" in page.text("#selected")


def test_a_loop_of_one_command_is_one_lane(show, tmp_path):
    story = Story()
    for number in range(30):
        story.shell.run("touch x").write(f"/work/{number}").exit()
    page = show(story.save(tmp_path))
    assert page.text("#lanes").count("touch x") == 1
    assert "30\u00d7 touch x" in page.text("#lanes")
    page.click("#lanes .row:nth-child(3) .label")
    assert page.text("#count").startswith("90 of ")


def test_hostile_text_stays_text(show, tmp_path):
    story = incident(HOSTILE)
    story.shell.write(b"/work/\xff\x1b[2J\n" + "\u202e".encode())
    page = show(story.save(tmp_path, HOSTILE))
    assert page.text("h1") == HOSTILE
    for section in ["findings", "tree", "network", "files", "packages", "secrets", "remarks"]:
        assert "<img src=x onerror=alert(1)>" in page.text(f"#{section}"), section
    assert r"/work/\xff\x1b[2J\n\u202e" in page.text("#files")
    assert page.evaluate("[document.images.length, document.scripts.length]") == [0, 2]


def test_100_000_events_are_all_there(show, tmp_path):
    page = show(forge(tmp_path, session("storm", storm(100_000))))
    assert page.text("#count") == "100,002 of 100,002 events"
    assert page.evaluate("document.querySelectorAll('*').length") < 2000
    page.type("#search", "file-49999")
    assert page.text("#events").count("/work/storm/file-49999") == 2


def test_a_chain_of_5_000_commands_opens(show, tmp_path):
    story = Story()
    link = story.shell
    for number in range(5000):
        link = link.run(f"step {number}")
    page = show(story.save(tmp_path))
    page.evaluate(f"location.hash = '#event-{story.last_seq}'")
    wait_for(lambda: "step 4999" in page.text("#lanes"), "the last lane to come into view")


def test_what_does_not_fit_is_declared(tmp_path):
    late = {"type": "finding", "title": "A late finding", "level": "high", "events": [2]}
    path = forge(tmp_path, session("storm", [storm(210_000), late]))
    html = atrace("report", path, "--dir", tmp_path, "-o", "-").stdout
    assert '"eventsLeftOut":10001' in html
    assert html.count("A late finding") == 2


def test_the_badge_and_the_warnings_say_what_is_missing(show, tmp_path):
    gap = {"type": "gap", "cause": "ring", "kind": "file.write", "lost": 9}
    page = show(forge(tmp_path, session("gaps", [gap], visibility="host-only")))
    assert page.text(".badge") == "Verified: intact, with gaps"
    assert "9 events lost" in page.text("#summary")
    assert "host-only" in page.text("#summary")
    assert show(forge(tmp_path, [start("open")])).text(".badge") == "Intact so far, with no end"

    writes = repeat(50, {"type": "file.mkdir", "process": process(1), "path": "/{n}"}, FLUSH)
    path = forge(tmp_path, session("altered", writes))
    altered = bytearray(path.read_bytes())
    altered[len(altered) // 2] ^= 1
    path.write_bytes(altered)
    assert show(path).text(".badge") == "Altered, or the wrong key"
    (tmp_path / "node.pub").unlink()
    assert show(path).text(".badge") == "Not verified"


def test_a_range_leaves_the_rest_out(show, tmp_path):
    page = show(incident().save(tmp_path), "--since", "2027-01-15T08:00:01.5Z")
    assert "only a part" in page.text("#summary")
    assert "make" in page.text("#tree")
    assert "npm install" not in page.text("#tree")
    assert "No rule matched" in page.text("#findings")


def test_bad_arguments_leave_the_evidence_alone(tmp_path):
    path = incident().save(tmp_path)
    before = path.read_bytes()
    (tmp_path / "link.html").symlink_to(path)
    assert "-o FILE" in atrace("report", path, status=2).stderr
    assert "session file" in atrace("report", path, "-o", tmp_path / "link.html", status=2).stderr
    assert "No such file" in atrace("report", path, "-o", tmp_path / "a/b.html", status=1).stderr
    assert "no.pub" in atrace("report", path, "-o", "-", "--key", "no.pub", status=1).stderr
    assert path.read_bytes() == before
