"""Files of labels and detections: each ordinary form reads alike, and each fault is named."""

import gzip
import json

import pytest

from support import scoring
from support.caps import cap_memory_and_time
from support.scoring import figures

TRACKS = "1,7,10.5,20,30,40,1,-1,-1,-1\n2,7,12.5,20,30,40,1,-1,-1,-1\n2,8,90,20,30,40,1,-1,-1,-1\n"
SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "blank rows": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_each_ordinary_form_of_text_reads_alike(score, write, drive, yolo, form):
    def save(name, text):
        return write(name, SAVED_AS[form](text.replace('"dog"', '"chien âgé"')))

    truth = save("TRUTH.JSON", json.dumps(drive.truth, indent=1))
    found = save("found.jsonl", "".join(json.dumps(line) + "\n" for line in drive.lines))
    results = save("results.json", json.dumps(scoring.as_results(drive.truth, drive.lines)))
    for file in list(yolo.iterdir()):
        save(f"other/{file.stem}.TXT", file.read_text())
    labels = save("other/classes.txt", "person\ncar\ntruck\nCHIEN ÂGÉ\n").parent
    for run in (score(truth, found), score(truth, results), score(labels, found)):
        assert figures(run.json) == drive.expected() and run.json["notes"] == []
    assert score(save("gt.txt", TRACKS), write("tracks.txt", TRACKS)).json["MOTA"] == 1


def test_coco_as_labelling_tools_write_it(score, write, drive, found):
    def annotation(one):
        ids = {"image_id": f"id-{one['image_id']}", "category_id": float(one["category_id"])}
        return {**ids, "bbox": list(map(str, one["bbox"])), "iscrowd": False, "attributes": {}}

    images = [
        {"id": f"id-{image['id']}", "file_name": f"C:\\data\\{image['file_name'].upper()}"}
        for image in drive.truth["images"]
    ]
    annotations = list(map(annotation, drive.truth["annotations"]))
    truth = write("truth.json", {**drive.truth, "images": images, "annotations": annotations})
    assert figures(score(truth, found).json) == drive.expected()


def test_lines_may_be_gathered_in_a_list(score, write, drive, truth):
    assert figures(score(truth, write("list.json", drive.lines)).json) == drive.expected()


@pytest.mark.parametrize(
    "text",
    [
        "Camera 1\nframe,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n" + TRACKS,
        TRACKS.replace(",", ";").replace(".", ","),
        TRACKS.replace(",", "\t"),
        TRACKS.replace("\n", ",checked\n"),
        TRACKS.replace(",", " "),
        TRACKS.replace(",1,-1,-1,-1", ""),
        TRACKS + "2,9,200,20,30,40,0,-1,-1,-1\n",
        "ID,Frame,Width,Height,Left,Top\n7,1,30,40,10.5,20\n7,2,30,40,12.5,20\n8,2,30,40,90,20\n",
        "frame,id,x1,y1,x2,y2\n1,7,10.5,20,40.5,60\n2,7,12.5,20,42.5,60\n2,8,90,20,120,60\n",
    ],
)
def test_mot_columns_as_spreadsheets_save_them(score, write, text):
    ours = score(write("gt.csv", text), write("tracks.txt", TRACKS)).json
    assert (ours["MOTA"], ours["IDF1"], ours["AP"]) == (1, 1, 1)


WRONG = {
    "empty": (b"", "the file is empty"),
    "blank": (b"\r\n \n", "the file is empty"),
    "web page": (b"<!DOCTYPE html><html><body>Sign in", "a web page"),
    "LFS pointer": (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS"),
    "other XML": (b"<robot><link/></robot>", "XML"),
    "zip": (b"PK\x03\x04\x14\x00\x00\x00", "zip archive"),
    "picture": (b"\xff\xd8\xff\xe0\x00\x10JFIF\x00", "a picture"),
    "binary": (b"\x08\x07\x12\x00\x00\x01", "not text"),
    "one YOLO file": (b"0 0.5 0.5 0.1 0.1\n", "give its folder"),
    "other JSON": (b'{"version": "5.2", "shapes": []}', "missing field `images`"),
    "cut-off COCO": (b'{"images": [{"id": 1, "file_n', "cut off"),
    "cut-off results": (b'[{"image_id": 1, "bbox": [1, 2', "cut off"),
    "cut-off gzip": (gzip.compress(TRACKS.encode())[:-12], "cut off"),
    "cut-off MOT": (TRACKS[:-14].encode(), "cut off"),
    "not finite": (b'[{"image_id":1,"category_id":1,"bbox":[1,2,3,4],"score":"nan"}]', "finite"),
    "Python's NaN": (b'[{"image_id":1,"category_id":1,"bbox":[1,2,3,NaN]}]', "NaN or infinity"),
    "with a log": (b'back end: cpu\n{"source": "a.jpg"}\n', "other text comes before it"),
    "frame 0": (b"0,1,1,1,5,5\n", "counts frames from 1"),
}


@pytest.mark.parametrize("kind", WRONG)
def test_a_file_of_the_wrong_kind_is_named_for_what_it_is(score, write, truth, found, kind):
    content, cause = WRONG[kind]
    wrong = write("wrong.json", content)
    for run in (score(wrong, found, check=1), score(truth, wrong, check=1)):
        assert "wrong.json" in run.stderr and cause in run.stderr and run.stdout == ""


def test_other_faults_name_the_file_and_the_place(score, write, drive, truth, found, yolo):
    cut = write("cut.jsonl", found.read_text()[:-30])
    results = write("results.json", scoring.as_results(drive.truth, drive.lines))
    twice = write("twice.json", {**drive.truth, "images": drive.truth["images"] * 2})
    write("set/labels/val/003.txt", "0 .5 .5 .1 .1\n0 160 120 30 30\n")
    for sides, causes in [
        ((truth, cut), ["cut.jsonl", "cut off", "line 12"]),
        ((results, found), ["results.json", "give it to --detections"]),
        ((twice, found), ["twice.json", "image id 0 is used twice"]),
        ((yolo, found), ["003.txt", "line 2", "pixels"]),
        ((drive.pictures, found), ["images", "no YOLO .txt files"]),
        ((truth, "missing.json"), ["missing.json", "No such file"]),
    ]:
        stderr = score(*sides, check=1).stderr
        assert all(cause in stderr for cause in causes), stderr


def sparse(path, size):
    with open(path, "wb") as file:
        file.truncate(size)


BOX = {"image_id": 0, "category_id": 1, "bbox": [1, 2, 3, 4], "score": 1}
CLASSES = [{"id": number, "name": f"c{number}"} for number in range(65_536)]
OVER = {
    "size": lambda path: sparse(path, 2**30 + 1),
    "decompressed size": lambda path: path.write_bytes(gzip.compress(b" " * 2**24) * 65),
    "detections for one frame": lambda path: path.write_text(json.dumps([BOX] * 10_001)),
    "number of classes": lambda path: path.write_text(
        json.dumps({"images": [], "annotations": [], "categories": CLASSES})
    ),
    "frame number": lambda path: path.write_text("4000000000,1,1,1,5,5\n"),
}


@pytest.mark.parametrize("limit", OVER)
def test_input_over_a_limit_is_refused_under_a_memory_cap(score, truth, tmp_path, limit):
    OVER[limit](tmp_path / "large.json")
    stderr = score(truth, tmp_path / "large.json", check=1, preexec_fn=cap_memory_and_time).stderr
    assert "large.json" in stderr and limit in stderr and "over the limit" in stderr


def test_deep_nesting_is_refused_or_skipped_without_a_crash(score, write, truth):
    deep = "[" * 1_000_000
    for text in (
        deep,
        '{"info": ' + deep,
        '{"detections": [], "other": ' + deep + "]" * 1_000_000 + "}",
    ):
        assert "deep.json" in score(truth, write("deep.json", text), check=1).stderr
