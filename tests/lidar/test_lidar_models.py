"""Autoware's parameter files, the class settings, and what is refused of a model."""

from dataclasses import replace

import pytest

from support import centerpoint
from support.centerpoint import CLASSES, assert_same_boxes, write_model, write_parameters


@pytest.fixture
def found(on_cpu, small_lidar):
    return lambda *flags, **options: on_cpu("detect", small_lidar.cloud, *flags, **options).lines[
        0
    ]["detections"]


@pytest.mark.parametrize("name", ["centerpoint_tiny", ""])
def test_each_parameter_file_is_heeded(found, small_lidar, tmp_path, name):
    scores = dict.fromkeys(CLASSES, [0.2, 0.5]) | {"BUS": [0.6, 0.1]}
    changes = {"bands": (12.0, 25.0), "yaw_norms": (1, 0, 0.5, 0, 1), "circle": 1.5, "iou": 0.4}
    spec, folder = replace(small_lidar.spec, scores=scores, **changes), tmp_path / "tiny"
    thresholds = {"distance_bin_upper_limits": [12, 25], "min_confidence_scores": scores}
    after = {"circle_nms_dist_threshold": 1.5, "iou_nms_threshold": 0.4}
    after["yaw_norm_thresholds"] = list(spec.yaw_norms)
    paths = {"head_onnx_path": "$(var model_path)/pts_backbone_neck_head_$(var model_name).onnx"}
    stated = {"detection_score_thresholds": thresholds}
    write_model(folder, spec, small_lidar.nets, name, model_params=stated, version="4.1")
    own = folder / f"{name}.param.yaml" if name else tmp_path / "centerpoint_common.param.yaml"
    write_parameters(own, post_process_params=after, **paths)
    expected = small_lidar.boxes([(small_lidar.points, 0)], spec)
    assert_same_boxes(found(model=folder), expected)
    assert len(expected) != len(small_lidar.expected)


def test_remappers_file_replaces_the_usual_remapping(found, small_lidar, tmp_path):
    write_model(tmp_path, small_lidar.spec, small_lidar.nets)
    # Only a pedestrian of over 1 square metre, into a motorcycle.
    matrices = {
        name: [value * (at == 7 * 8 + 5) for at in range(64)]
        for name, value in [("allow_remapping_by_area", 1), ("min_area", 1.0), ("max_area", 99.0)]
    }
    named = {f"{name}_matrix": matrix for name, matrix in matrices.items()}
    write_parameters(tmp_path / "detection_class_remapper.param.yaml", **named)
    pairs = list(zip(found(model=tmp_path), small_lidar.expected, strict=True))
    for own, usual in pairs:
        is_large = own["box_3d"][3] * own["box_3d"][4] > 1 and usual["class_name"] == "PEDESTRIAN"
        assert (own["class_name"] == "MOTORCYCLE") == is_large and own["class_name"] != "TRAILER"
    assert {"MOTORCYCLE"} <= {own["class_name"] for own, _ in pairs}


def test_class_settings_act_on_the_classes_that_are_reported(found, small_lidar):
    usual, stack = small_lidar.expected, [(small_lidar.points, 0)]
    lowered = replace(small_lidar.spec, scores=dict.fromkeys(CLASSES, [0.25] * 4))
    assert_same_boxes(found("--score-threshold=0.25"), small_lidar.boxes(stack, lowered))
    assert_same_boxes(found("--max-detections=5"), usual[:5])
    sure = [one for one in usual if one["class_name"] != "TRUCK" or one["score"] > 0.6]
    assert_same_boxes(found("--class-thresholds=truck=0.6"), sure)
    near = [one for one in usual if sum(axis**2 for axis in one["box_3d"][:3]) < 15**2]
    assert_same_boxes(found("--max-range=15"), near)
    assert len(usual) > max(len(sure), len(near))
    names = {(one["class_name"], one["class_index"]) for one in found("--classes=truck")}
    assert names == {("TRUCK", 1)}
    mapped = found("--class-map=truck=vehicle,car=vehicle")
    assert {one["class_index"] for one in mapped if one["class_name"] == "vehicle"} == {0}


@pytest.mark.parametrize(
    ("stated", "words"),
    [
        ({"max_voxel_size": 5000}, ["`input_features` has the shape [6000, 32, 11]"]),
        ({"encoder_in_feature_size": 10, "point_feature_size": 4}, ["pts_voxel_encoder.onnx"]),
        ({"voxel_size": [0.16, 0.16, 10]}, ["`spatial_features`", "[1, 32, 240, 360]"]),
        ({"downsample_factor": 4}, ["`heatmap` has the shape [1, 5, 60, 90]"]),
        ({"class_names": ["CAR"]}, ["`heatmap`", "pts_backbone_neck_head.onnx"]),
        ({"point_feature_size": 4}, ["encoder_in_feature_size: 11"]),
        ({"voxel_size": [0.33, 0.32, 10]}, ["whole pillars"]),
        ({"voxel_size": [0, 0.32, 10]}, ["whole pillars"]),
        ({"downsample_factor": 0}, ["does not divide"]),
        ({"max_voxel_size": -1}, ["not negative"]),
        ({"point_cloud_range": [0, 1]}, ["needs 6 numbers"]),
        ({"yaw_norm_thresholds": [0.3]}, ["needs 5 numbers"]),
        ({"has_twist": "yes"}, ["true or false"]),
    ],
)
def test_disagreement_names_the_parameter_and_the_tensor(
    on_cpu, small_lidar, tmp_path, stated, words
):
    write_model(tmp_path, small_lidar.spec, small_lidar.nets, model_params=stated)
    said = on_cpu("detect", small_lidar.cloud, model=tmp_path, check=1).stderr
    for word in [*words, f"`{next(iter(stated))}: ", "in ml_package.param.yaml"]:
        assert word in said


def test_dynamic_head_of_another_stride_is_refused(on_cpu, small_lidar, tmp_path):
    nets = centerpoint.networks(small_lidar.spec, [(small_lidar.points, 0)], is_dynamic=True)
    write_model(tmp_path, small_lidar.spec, nets, model_params={"downsample_factor": 1})
    said = on_cpu("detect", small_lidar.cloud, model=tmp_path, check=1).stderr
    assert "`heatmap`" in said and "`downsample_factor: 1`" in said


def test_variances_that_are_stated_must_exist_and_others_are_unused(on_cpu, small_lidar, tmp_path):
    plain = replace(small_lidar.spec, has_variance=False)
    write_model(tmp_path, plain, small_lidar.nets)
    done = on_cpu("detect", small_lidar.cloud, model=tmp_path)
    assert "leaves unused" in done.stderr
    assert_same_boxes(done.lines[0]["detections"], small_lidar.expected)
    write_model(tmp_path, small_lidar.spec, centerpoint.networks(plain, [(small_lidar.points, 0)]))
    said = on_cpu("detect", small_lidar.cloud, model=tmp_path, check=1).stderr
    assert "`reg`" in said and "`has_variance: true`" in said


def test_folder_of_several_models_or_of_half_a_model_is_refused(cli, small_lidar, tmp_path):
    for place, name in [("old", "a"), ("old", "b"), ("new/base", ""), ("new/tiny", "")]:
        write_model(tmp_path / place, small_lidar.spec, small_lidar.nets, name)
    for folder, file in [("old", "b_ml_package"), ("new", "tiny/ml_package")]:
        said = cli("inspect", tmp_path / folder, check=1).stderr
        assert "several models" in said and file in said
    assert "180x120" in cli("inspect", tmp_path / "old/a_ml_package.param.yaml").stdout
    encoder = tmp_path / "new/base/pts_voxel_encoder.onnx"
    assert "ml_package.param.yaml" in cli("inspect", encoder, check=1).stderr
    encoder.unlink()
    assert encoder.name in cli("inspect", encoder.parent, check=1).stderr


def test_settings_of_the_other_sensor_are_warned_of(on_cpu, cli, small_lidar, small_model, stills):
    said = on_cpu("detect", small_lidar.cloud, "--rotation=90", "--tracking").stderr
    assert "rotation does nothing with a lidar" in said and "tracking does nothing" in said
    flags = "--model", small_model, "--backends=cpu", "--past-sweeps=1"
    assert "past_sweeps does nothing with a camera" in cli("detect", *flags, *stills(1)).stderr


@pytest.mark.tensorrt
def test_both_engines_are_cached_and_a_damaged_one_is_rebuilt(cli, small_lidar, engine_cache):
    words = "build", "--model", small_lidar.file, "--engine-cache", engine_cache
    paths = cli(*words).stdout.split()
    assert len(set(paths)) == 2 and cli(*words).stderr.count("using the cached engine") == 2
    with open(paths[1], "r+b") as engine:
        engine.truncate(500)
    assert "allow_build is false" in cli(*words, "--allow-build=false", check=2).stderr
    assert "rebuilding the cached engine" in cli(*words).stderr
