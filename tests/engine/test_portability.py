"""The C++ and CUDA sources against the TensorRT and CUDA versions that we cannot run."""

import os
import re
import sys
from pathlib import Path

import pytest

from support import REPO
from support.cli import run

KERNELS = REPO / "kernels"
COMPILER = [os.environ.get("CXX", "c++"), "-std=c++17", "-Wall", "-Wextra", "-Werror"]
# Each list is one translation unit.
UNITS = {
    "detector": ["numbers.cuh", "job.cuh", "preprocess.cu", "decode.cu", "nms.cu"],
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
            compile_for(version, "-fPIC", "-shared", "-fvisibility=hidden", "-o", library, *sources)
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
    source, program = Path(__file__).with_name("registry_check.cpp"), tmp_path / "check"
    compile_for("11.4", source, lean, f"-Wl,-rpath,{lean.parent}", "-ldl", "-o", program)
    checked = run(program, library_for("11.4", "plugins"), loader).stdout.splitlines()
    assert checked == ["YoloLayer_TRT ok", "YoloLayerV3_TRT ok", "FlattenConcat_TRT ok"]


def test_units_hold_every_kernel_source():
    sources = {str(path.relative_to(KERNELS)) for path in KERNELS.rglob("*.cu*")}
    assert sources <= {name for unit in UNITS.values() for name in unit}


@pytest.mark.parametrize("unit", UNITS)
def test_kernels_compile_for_jetson_orin_with_nvrtc_12_6(test_deps, unit):
    folder = test_deps("nvrtc-12.6")
    source = "".join((KERNELS / name).read_text() for name in UNITS[unit])
    # In a process of its own, since NVRTC finds its other half through the loader's path.
    script = Path(__file__).with_name("compile_sm_87.py")
    compiled = run(sys.executable, script, input=source, env={"LD_LIBRARY_PATH": folder})
    kernels = re.findall(r"__global__ void (?:__launch_bounds__\(\w+\) )?(\w+)", source)
    assert len(kernels) >= 3 and sorted(compiled.stdout.split()) == sorted(kernels)


def test_bindings_never_spell_char_as_i8():
    """`char` is unsigned on aarch64."""
    sources = list((REPO / "src").rglob("*.rs"))
    assert any("*const c_char" in path.read_text() for path in sources)
    assert not [path for path in sources if re.search(r"\*(const|mut) i8", path.read_text())]
