"""The C++ and CUDA sources against the TensorRT and CUDA versions that we cannot run."""

import os
import re
import sys
from pathlib import Path

import pytest

from support import REPO, flavour, machine
from support.cli import run

KERNELS = REPO / "kernels"
COMPILER = [os.environ.get("CXX", "c++"), "-std=c++17", "-Wall", "-Wextra", "-Werror"]
LIBRARY = "-fPIC", "-shared", "-fvisibility=hidden"
CHECKER = Path(__file__).with_name("registry_check.cpp")
ALL_OK = ["YoloLayer_TRT ok", "YoloLayerV3_TRT ok", "FlattenConcat_TRT ok"]
# Each list is one translation unit.
UNITS = {
    "detector": [
        "numbers.cuh",
        "job.cuh",
        "preprocess.cu",
        "decode.cu",
        "nms.cu",
        "oriented.cu",
        "extras.cu",
    ],
    "jpeg": ["numbers.cuh", "jpeg.cu"],
    "lidar": ["numbers.cuh", "job.cuh", "nms.cu", "lidar/pillars.cu", "lidar/peaks.cu"],
    "plugins": ["numbers.cuh", "plugins/arguments.h", "plugins/layers.cu"],
}


@pytest.fixture(scope="module")
def compile_for(test_deps):
    def command(version, *arguments):
        headers = test_deps(f"headers/{version}"), test_deps("headers/cuda")
        run(*COMPILER, "-I", KERNELS, *(f"-isystem{folder}" for folder in headers), *arguments)

    return command


@pytest.fixture(scope="module")
def library_for(compile_for, tmp_path_factory):
    def build(version, folder):
        library = tmp_path_factory.getbasetemp() / f"lib{folder}-{version}.so"
        if not library.exists():
            sources = sorted((KERNELS / folder).glob("*.cpp"))
            compile_for(version, *LIBRARY, "-o", library, *sources)
        return library

    return build


@pytest.mark.parametrize("version", ["10.16", "11.4", "rtx-1.6"])
def test_bridge_and_plugins_compile(library_for, version):
    declared = set(re.findall(r"TD_API .*?(td_\w+)\(", (KERNELS / "bridge/bridge.h").read_text()))
    exported = run("nm", "-D", "--defined-only", library_for(version, "bridge")).stdout.split()
    assert len(declared) > 10 and declared <= set(exported)
    assert "getCreators" in run("nm", "-D", library_for(version, "plugins")).stdout


@pytest.mark.parametrize("loader", ["dlopen", "registry"])
def test_creators_register_save_load_and_refuse_in_the_lean_runtime(
    compile_for, library_for, test_deps, tmp_path, loader
):
    (lean,) = test_deps("lean").glob("libnvinfer_lean.so.*")
    program = tmp_path / "check"
    compile_for("11.4", CHECKER, lean, f"-Wl,-rpath,{lean.parent}", "-ldl", "-o", program)
    checked = run(program, library_for("11.4", "plugins"), loader).stdout.splitlines()
    assert checked == ALL_OK


def test_face_for_tensorrt_8_saves_loads_and_refuses(compile_for, tmp_path):
    """No registry has TensorRT 8's headers, but 10.16's still declare its plugin interface."""
    older_face = "-DTD_PLUGIN_V2=1", "-Wno-deprecated-declarations"
    library, program = tmp_path / "libplugins.so", tmp_path / "check"
    compile_for("10.16", *older_face, *LIBRARY, "-o", library, *(KERNELS / "plugins").glob("*.cpp"))
    compile_for("10.16", *older_face, "-DNO_REGISTRY", CHECKER, "-ldl", "-o", program)
    assert run(program, library, "dlopen").stdout.splitlines() == ALL_OK


@pytest.mark.tensorrt
def test_creators_register_save_load_and_refuse_in_tensorrt_8(test_deps, tmp_path):
    folders = [os.environ.get(f"TENSORRT_{kind}_DIR") for kind in ("INCLUDE", "LIB")]
    if not flavour.is_tensorrt_8() or None in folders:
        pytest.skip("needs TensorRT 8, in TENSORRT_INCLUDE_DIR and TENSORRT_LIB_DIR")
    headers = f"-isystem{folders[0]}", f"-isystem{test_deps('headers/cuda')}", "-I", KERNELS
    linking = f"{folders[1]}/libnvinfer.so.8", f"-Wl,-rpath,{folders[1]}", "-ldl"
    program = tmp_path / "check"
    run(*COMPILER, "-Wno-deprecated-declarations", *headers, CHECKER, *linking, "-o", program)
    assert run(program, machine.compiled("plugins"), "dlopen").stdout.splitlines() == ALL_OK


def test_units_hold_every_kernel_source():
    sources = {str(path.relative_to(KERNELS)) for path in KERNELS.rglob("*.cu*")}
    assert sources <= {name for unit in UNITS.values() for name in unit}


# 11.7 is the oldest NVRTC on PyPI. For sm_61 it takes the source as JetPack 5's 11.4 does.
@pytest.mark.parametrize(("nvrtc", "target"), [("12.6", 87), ("11.7", 87), ("11.7", 61)])
@pytest.mark.parametrize("unit", UNITS)
def test_kernels_compile_for_jetsons_with_older_nvrtcs(test_deps, unit, nvrtc, target):
    folder = test_deps(f"nvrtc-{nvrtc}")
    source = "".join((KERNELS / name).read_text() for name in UNITS[unit])
    # In a process of its own, since NVRTC finds its other half through the loader's path.
    script = Path(__file__).with_name("compile_kernels.py")
    compiled = run(
        sys.executable, script, nvrtc, target, input=source, env={"LD_LIBRARY_PATH": folder}
    )
    kernels = re.findall(r"__global__ void (?:__launch_bounds__\(\w+\)\s+)?(\w+)", source)
    assert len(kernels) >= (1 if unit == "jpeg" else 3)
    assert sorted(compiled.stdout.split()) == sorted(kernels)


def test_bindings_never_spell_char_as_i8():
    """`char` is unsigned on aarch64."""
    sources = list((REPO / "src").rglob("*.rs"))
    assert any("*const c_char" in path.read_text() for path in sources)
    assert not [path for path in sources if re.search(r"\*(const|mut) i8", path.read_text())]
