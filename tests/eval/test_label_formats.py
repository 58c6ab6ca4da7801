"""Truth as Pascal VOC and as KITTI, and the names of the formats that are not read."""

import pytest

from support import scoring
from support.scoring import figures


def voc_object(name, rect, more=""):
    x, y, width, height = rect
    edges = {"xmin": x, "ymin": y, "xmax": x + width, "ymax": f"\n {y + height:.1f} "}
    box = "".join(f"<{tag}>{edge}</{tag}>" for tag, edge in edges.items())
    return f"<object><name>{name}</name>{more}<bndbox>{box}</bndbox></object><!-- a note -->\n"


def kitti_row(name, rect):
    x, y, width, height = rect
    return f"{name} 0 0 -10 {x} {y} {x + width} {y + height} -1 -1 -1 -1000 -1000 -1000 -10\n"


@pytest.mark.parametrize("given", ["", "Annotations"])
def test_pascal_voc_gives_the_figures_of_its_coco_form(score, write, drive, found, tmp_path, given):
    part = "<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>"
    for frame, file in enumerate(drive.files):
        objects = [voc_object(drive.names[kind], rect, part) for kind, rect in drive.labels(frame)]
        objects.insert(1, "<filename>stale.jpg</filename><size><width>0</width><height/></size>")
        xml = f'<?xml version="1.0"?>\n<annotation verified="yes">{"".join(objects)}</annotation>'
        write(f"voc/Annotations/{file.stem}.xml", xml)
    assert figures(score(tmp_path / "voc" / given, found).json) == drive.expected()
    assert figures(score(tmp_path / "voc/Annotations/001.xml", found).json) == drive.expected([1])


def test_a_difficult_object_is_neither_missed_nor_a_false_alarm(score, write):
    def frame(*objects):
        return f"<annotation>{''.join(voc_object('R&amp;D', *one) for one in objects)}</annotation>"

    easy, hard, unseen = ([x, 0, 50, 50] for x in (0, 100, 200))
    mark = "<difficult>1</difficult>"
    truth = write("truth/a.xml", frame([easy], [hard, mark], [unseen, mark]))
    (own,) = score(truth, write("found/a.xml", frame([hard], [easy]))).json["classes"]
    assert [own[key] for key in ("name", "AP", "found", "missed", "false_alarms")] == [
        "R&D",
        1,
        1,
        0,
        0,
    ]


@pytest.mark.parametrize("form", ["folder", "sequence"])
def test_kitti_gives_the_figures_of_its_coco_form_with_dont_care_as_a_crowd(
    score, write, drive, found, tmp_path, form
):
    names, region = ["Pedestrian", "Car", "Truck", "Dog"], [0, 0, 50, 40]
    rows = [[kitti_row(names[kind], rect) for kind, rect in drive.labels(at)] for at in range(12)]
    rows[1].insert(0, kitti_row("DontCare", region))
    for file, own in zip(drive.files, rows, strict=True):
        write(f"folder/label_2/{file.stem}.txt", "".join(own))
    write("sequence", "".join(f"{at} 0 {row}" for at, own in enumerate(rows) for row in own))
    crowd = {"image_id": 1, "bbox": region, "area": 2000, "iscrowd": 1}
    crowds = [crowd | {"category_id": kind, "id": 1000 + kind} for kind in range(1, 5)]
    coco = drive.truth | {"annotations": drive.truth["annotations"] + crowds}
    expected = scoring.expected(coco, scoring.as_results(coco, drive.lines))
    assert figures(score(tmp_path / form, found).json) == expected != drive.expected().expected
    assert "have no masks" in score(tmp_path / form, found, "--kind=segm", check=1).stderr


FOREIGN = {
    "Open Images": ("a.csv", "ImageID,Source,LabelName,XMin,XMax\n000a,xclick,/m/01,0.1,0.2\n"),
    "CSV of boxes": ("a.csv", "filename,width,height,class,xmin,ymin\n1.jpg,9,9,car,1,2\n"),
    "CVAT": ("a.xml", '<?xml version="1.0"?><annotations><image id="0"/></annotations>'),
    "LabelMe": ("a.json", '{"version": "5.2", "flags": {}, "shapes": []}'),
    "Label Studio": ("a.json", '[{"id": 1, "annotations": [{"result": []}]}]'),
    "DOTA": ("a.txt", "gsd:0.1\n1 1 9 1 9 9 1 9 small-vehicle 0\n"),
}


@pytest.mark.parametrize("name", FOREIGN)
def test_another_format_is_named_as_a_file_and_in_a_folder(score, write, found, name):
    file = write(f"labels/{FOREIGN[name][0]}", FOREIGN[name][1])
    for truth in (file, file.parent):
        stderr = score(truth, found, check=1).stderr
        assert name in stderr and "is not read" in stderr and file.name in stderr


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        ("<annotation><object><name>a</name></object></annotation>", "bndbox"),
        ("<annotation>" + voc_object("a", [1, 1, 5, 5])[:-40], "damaged"),
        ("<annotation>" + "<a>" * 10**6, "damaged"),
        ("<annotation>" + voc_object("a", [float("inf"), 1, 5, 5]) + "</annotation>", "finite"),
        ("<svg/>", "begins with <annotation>"),
    ],
    ids=range(5),
)
def test_damaged_xml_is_refused_with_the_cause(score, write, found, xml, cause):
    stderr = score(write("a.xml", xml), found, check=1).stderr
    assert "a.xml" in stderr and cause in stderr
