"""The report on hangs, on files that are not as they should be, and in each of its outputs."""

import json
import os
import random
import threading
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import pytest

from muster._analysis import files
from muster._analysis.command import ReportError, report

NOW = 1798595626.25
# As version 1 was released. It must always open.
VERSION_1 = [
    """\
{"format":"muster-statistics","version":1,"comm":"9f3c01d2aa54be70","rank":0,"ranks":2,\
"host":"node1","pid":4242,"reason":"stall","written":1798595626.25,"seconds":42.5}
{"record":"stall","name":"attention","kind":"lsa","team":0,"index":1,"epoch":41,"late_rank":1,\
"seconds":30.2}
{"record":"failure","message":"rank 0 timed out"}
{"record":"barrier","name":"attention","kind":"lsa","index":1,"and_above":false,"rounds":1000,\
"waited_ns":20100000,"longest_ns":31000,"tag":17,\
"last":[{"rank":1,"rounds":990,"waited_ns":20100000}]}
{"record":"wait","name":"attention","kind":"lsa","index":1,"late_rank":1,\
"start_ns":1798595590123456789,"duration_ns":20480}
{"record":"end"}
""",
    """\
{"format":"muster-statistics","version":1,"comm":"9f3c01d2aa54be70","rank":1,"ranks":2,\
"host":"node2","pid":4243,"reason":"request","written":1798595627.5,"seconds":43.75}
{"record":"barrier","name":"attention","kind":"lsa","index":1,"and_above":false,"rounds":1000,\
"waited_ns":0,"longest_ns":0,"tag":16,"last":[]}
{"record":"end"}
""",
]


def write(folder, rank, ranks, *records, comm="c0", **header):
    first = {"format": "muster-statistics", "version": 1, "comm": comm, "rank": rank}
    first |= {"ranks": ranks, "host": "h", "pid": rank, "reason": "stall", "written": NOW}
    path = folder / f"muster-{comm}-rank{rank}.jsonl"
    lines = [first | header, *records, {"record": "end"}]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def record(sort, name="mlp", kind="lsa", index=0, **more):
    return {"record": sort, "name": name, "kind": kind, "index": index} | more


def stall(late, **place):
    return record("stall", late_rank=late, seconds=30, **place)


def counts(late=0, each=0, **more):
    last = [{"rank": late, "rounds": 100, "waited_ns": 100 * each}] if each else []
    return record("barrier", rounds=100, waited_ns=100 * each, longest_ns=each, last=last, **more)


def wait(start, duration, late=1, **place):
    return record("wait", start_ns=int(NOW) * 10**9 + start, duration_ns=duration, **place) | {
        "late_rank": late
    }


def text_of(folder, **options):
    return "\n".join(report(folder, **options))


@pytest.fixture
def version_1(tmp_path):
    for rank, text in enumerate(VERSION_1):
        (tmp_path / f"muster-9f3c01d2aa54be70-rank{rank}.jsonl").write_text(text)
    return tmp_path


def test_version_1_opens_with_no_library_and_no_other_package(version_1, python):
    package = str(Path(files.__file__).parents[2])
    result = python(
        "-S", "-m", "muster", "report", version_1, PYTHONPATH=package, MUSTER_ROOT="/no"
    )
    assert (result.returncode, result.stderr) == (0, "")
    for expected in (
        'Hang: rank 1 is at fault, in barrier "attention" (index 1).',
        "Alive, and stalled in no barrier",
        'Last tag of rank 1: 16 in barrier "attention".',
        'Last tag of rank 0: 17 in barrier "attention".',
        "Rank 0: rank 0 timed out",
        'Rank 1 holds the job up in barrier "attention".',
    ):
        assert expected in result.stdout


@pytest.mark.parametrize(
    ("header", "records", "cause"),
    [
        (None, [], "No file: dead"),
        ({"written": NOW - 600}, [stall(0)], "probably dead"),
        ({"written": NOW - 600, "reason": "exit"}, [], "Already exited"),
        ({"reason": "request"}, [counts()], "stuck on the host"),
        ({}, [stall(2, kind="grid")], "CTAs of its own"),
    ],
)
def test_a_hang_is_followed_through_barriers_to_its_cause(tmp_path, header, records, cause):
    write(tmp_path, 0, 3, stall(1, name="outer"))
    write(tmp_path, 1, 3, stall(2, name="inner"))
    if header is not None:
        write(tmp_path, 2, 3, *records, **header)
    text = text_of(tmp_path)
    assert text.count("Hang:") == 1
    assert 'Hang: rank 2 is at fault, in barrier "inner"' in text
    assert cause in text
    assert '    ^- rank 1 in barrier "inner"\n       ^- rank 0 in barrier "outer"' in text


def test_a_hang_in_the_compact_layout_is_followed_to_the_one_absent_rank_of_1024(tmp_path):
    absent, ranks = 517, 1024
    stuck = {absent}
    for distance in (8, 16, 32, 64, 128, 256, 512, 1, 2, 4):  # along the rails, and then across
        for sender in list(stuck):
            if (rank := (sender + distance) % ranks) not in stuck:
                stuck.add(rank)
                write(tmp_path, rank, ranks, stall(sender, kind="hierarchical"))
    assert len(stuck) == ranks
    text = text_of(tmp_path)
    assert text.count("Hang:") == 1
    assert "Hang: rank 517 is at fault" in text


def test_a_rank_in_the_wrong_barrier_is_out_of_step(tmp_path):
    for rank in range(3):
        write(tmp_path, rank, 4, stall(3), counts(tag=7))
    write(tmp_path, 3, 4, *(stall(r, name="logits") for r in range(3)), counts(tag=6))
    text = text_of(tmp_path)
    assert text.count("Hang:") == 1
    assert 'Out of step: rank 3, in barrier "logits"' in text
    assert 'Last tag of rank 3: 6 in barrier "mlp".' in text


def test_a_wait_with_no_sender_accuses_nobody(tmp_path):
    write(tmp_path, 0, 2, stall(-1, kind="flag"))
    write(tmp_path, 1, 2)
    text = text_of(tmp_path)
    assert "at fault" not in text
    assert "names no sender" in text
    assert "Not waiting: rank 1." in text


def test_a_process_stalled_in_another_communicator_is_pointed_to(tmp_path):
    write(tmp_path, 0, 2, stall(1))
    write(tmp_path, 1, 2)
    write(tmp_path, 1, 2, stall(0), comm="c1")
    assert "That process has stalled in communicator c1." in text_of(tmp_path, comm=" C0 ")


def test_a_chain_of_thousands_of_ranks_gives_a_short_report(tmp_path):
    for rank in range(1_999):
        write(tmp_path, rank, 2_000, stall(rank + 1), counts(rank + 1, 20_000))
    write(tmp_path, 1_999, 2_000, counts())
    text = text_of(tmp_path, picture=tmp_path / "chain.svg")
    assert "Hang: rank 1999 is at fault" in text
    assert text.count("holds the job up") == text.count("Rank 1999 holds the job up") == 1
    assert "1,992 more ranks" in text
    assert len(text.splitlines()) < 50
    assert (tmp_path / "chain.svg").stat().st_size < 10_000


def test_communicators_are_reported_apart_and_the_latest_first(tmp_path):
    for number in range(30):
        write(tmp_path, 0, 2, counts(1, 20_000 * (number == 3)), comm=f"c{number}", written=number)
        write(tmp_path, 1, 2, counts(), comm=f"c{number}", written=number)
    sections = text_of(tmp_path).split("Communicator ")[1:]
    assert [s.split(":")[0] for s in sections] == ["c29", "c28", "c27", "c26", "c25", "c3"]
    assert ["Rank 1 holds" in s for s in sections] == [False] * 5 + [True]
    assert "24 more communicators" in sections[-1]


def test_what_cannot_be_read_is_named(tmp_path):
    write(tmp_path, 0, 2**31 - 1, counts(5, 20_000))
    cut = write(tmp_path, 1, 2**31 - 1, counts(), counts(index=1))
    cut.write_bytes(cut.read_bytes()[:-40])
    write(tmp_path, 2, 2**31 - 1, counts() | {"rounds": float("nan")}, {"record": "from later"})
    write(tmp_path, 3, 2**31 - 1, counts(), written=NOW - 99)
    write(tmp_path, 4, 8, version=2)
    write(tmp_path, 9, 8)
    (tmp_path / "empty.jsonl").touch()
    (tmp_path / "deep.jsonl").write_text("[" * 100_000)
    os.mkfifo(tmp_path / "pipe.jsonl")
    text = text_of(tmp_path)
    for expected in (
        "No file from ranks 4-2147483646.",
        "A cut-off file from rank 1.",
        "Damaged lines, which were left out, from rank 2.",
        "Only an old file from rank 3.",
        'rank4.jsonl" has format version 2, and needs a newer Muster.',
        'rank9.jsonl" has a damaged first line.',
        '"empty.jsonl" is empty.',
        '"deep.jsonl" does not begin as',
        '"pipe.jsonl" is not a file.',
        "Rank 5 holds the job up",
        "so it may be waiting in turn",
    ):
        assert expected in text


def test_no_cut_and_no_wrong_value_stops_the_report(version_1):
    path = min(version_1.iterdir())
    lines = [json.loads(line) for line in VERSION_1[0].splitlines()]
    wrong = [None, True, -1, 0, 1, 2**63 - 1, 10**400, 1e308, float("nan"), "x", [], [{}], {}]
    texts = [VERSION_1[0][:end] for end in range(0, len(VERSION_1[0]), 13)]
    choose = random.Random(0).choice
    for _ in range(250):
        damaged = json.loads(json.dumps(lines))
        objects = [*damaged, *damaged[3]["last"]]
        for _ in range(2):
            line = choose(objects)
            line[choose(list(line))] = choose(wrong)
        texts.append("".join(json.dumps(line) + "\n" for line in damaged))
    for text in texts:
        path.write_text(text)
        outputs = {"picture": version_1 / "out.svg", "trace": version_1 / "out.json"}
        assert "Communicator 9f3c01d2aa54be70: 2 ranks" in text_of(version_1, **outputs)


def test_a_folder_without_statistics_is_an_error(tmp_path, python):
    with pytest.raises(ReportError, match="MUSTER_STATISTICS_FOLDER"):
        text_of(tmp_path)
    result = python("-m", "muster", "report", tmp_path / "absent")
    assert result.returncode == 1
    assert result.stderr.startswith("muster: [Errno 2] No such file or directory")


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_names_stay_text_in_every_output(tmp_path, python, encoding):
    name = '\x1b[2J\n\x9b\u202e\ud800\uffff</text><b a="&">\u00e9\u6ce8'
    failure = {"record": "failure", "message": name}
    records = [stall(1, name=name, kind=name), failure, counts(1, 20_000, name=name, tag=1)]
    write(tmp_path, 0, 2, *records, wait(0, 20_000, name=name), host=name)
    write(tmp_path, 1, 2, counts(name=name), host=name)
    (tmp_path / os.fsdecode(b"\x1b\xff.jsonl")).touch()
    svg, trace = tmp_path / "out.svg", tmp_path / "out.json"
    options = ["--svg", svg, "--trace", trace]
    result = python("-m", "muster", "report", tmp_path, *options, PYTHONIOENCODING=encoding)
    assert (result.returncode, result.stderr) == (0, "")
    shown = r"\x1b[2J\n\x9b\u202e\ud800\uffff</text><b a=\"&\">" + "\u00e9\u6ce8"
    assert shown.encode(encoding, "backslashreplace").decode() in result.stdout
    assert result.stdout.replace("\n", "").isprintable()
    assert shown in "".join(ElementTree.parse(svg).getroot().itertext())
    assert shown in json.loads(trace.read_text())["traceEvents"][-1]["name"]


def test_the_trace_keeps_nanoseconds_and_no_slices_overlap_on_a_track(tmp_path):
    draw = random.Random(0).randrange
    spans = [(0, 10_000)] + [(draw(10**6), draw(10**4, 10**5)) for _ in range(200)]
    for rank in range(2):
        write(tmp_path, rank, 2, *(wait(*span, late=1 - rank) for span in spans))
    assert "Wrote 402 long waits" in text_of(tmp_path, trace=tmp_path / "out.json")
    tracks = defaultdict(list)
    for event in json.loads((tmp_path / "out.json").read_text())["traceEvents"]:
        if event["ph"] == "X":
            tracks[event["tid"]].append((round(event["ts"] * 1000), round(event["dur"] * 1000)))
    assert sorted(span for track in tracks.values() for span in track) == sorted(spans * 2)
    assert all(sum(a) < b[0] for track in tracks.values() for a, b in pairwise(track))


def test_a_request_waits_for_the_ranks_and_no_longer(tmp_path):
    def answer():
        deadline = time.monotonic() + 20
        while not (tmp_path / "request").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        write(tmp_path, 0, 2, stall(1))
        time.sleep(0.5)
        write(tmp_path, 1, 2)

    write(tmp_path, 0, 2)
    assert "wrote 0 files" in text_of(tmp_path, request_seconds=0.1)
    (tmp_path / "request").unlink()
    ranks = threading.Thread(target=answer)
    ranks.start()
    start = time.monotonic()
    text = text_of(tmp_path, request_seconds=60)
    ranks.join()
    assert time.monotonic() - start < 30
    assert "wrote 2 files" in text
    assert "stuck on the host" in text
