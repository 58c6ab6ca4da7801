"""The crate's modules import one way: each only from the layers below its own."""

import graphlib
import re

from support import REPO

# From the top down.
LAYERS = [
    {"bin", "fuzzing"},
    {"cli", "node"},
    {"bag", "draw", "eval", "locate", "media", "messages", "pipeline", "track"},
    {"detector"},
    {"backend"},
    {"reference"},
    {"tensorrt"},
    {"cuda"},
    {"rules", "runtime", "settings"},
    {"model"},
    {"frame"},
]
# What any module may use. These use only each other.
FOUNDATION = {
    *("choice", "detection", "dynamic", "error", "files"),
    *("limits", "seeded", "sources", "terminal"),
}
DEPTH = {module: depth for depth, layer in enumerate([*LAYERS, FOUNDATION]) for module in layer}


def sources():
    """Each file's top module, path, and code without comments or its closing test modules."""
    for path in sorted((REPO / "src").rglob("*.rs")):
        parts = path.relative_to(REPO / "src").with_suffix("").parts
        if parts != ("lib",) and not re.search("^test|^needs_|tests$", parts[-1]):
            code = re.split(r"#\[cfg\(test\)\]\nmod \w+ \{", path.read_text())[0]
            yield parts[0], path, re.sub(r"//.*", "", code)


def first_names(code):
    """The first name of each path that starts at `crate::`, also inside braces."""
    for path in re.finditer(r"\bcrate::(\w+|\{.*?\};)", code, re.S):
        flat = path[1].removeprefix("{")
        while (shorter := re.sub(r"\{[^{}]*\}", "", flat)) != flat:
            flat = shorter
        yield from re.findall(r"(?:^|,)\s*(\w+)", flat)


def imports():
    """For each top module, the other top modules that it names."""
    exports = re.findall(r"pub use (\w+)::(.*?);", (REPO / "src/lib.rs").read_text(), re.S)
    origin = {name: module for module, names in exports for name in re.findall(r"\w+", names)}
    found = {}
    for module, _, code in sources():
        names = {origin.get(name, name) for name in first_names(code)}
        found.setdefault(module, set()).update(names - {module})
    return found


def test_paths_are_read_inside_nested_braces():
    code = "use crate::{Error, model::{head::{A, B}, C}, files}; crate::frame::f()"
    assert list(first_names(code)) == ["Error", "model", "files", "frame"]


def test_no_module_imports_from_a_layer_above():
    found = imports()
    assert set(found) <= set(DEPTH), "a new module needs its place in LAYERS"
    assert "backend" in found["detector"]
    upward = [(a, b) for a, used in found.items() for b in used if DEPTH[b] < DEPTH[a]]
    assert not upward


def test_no_modules_import_each_other():
    found = {module: used for module, used in imports().items() if module not in FOUNDATION}
    assert "model" in graphlib.TopologicalSorter(found).static_order()


def test_only_the_node_names_ros():
    assert {module for module, _, code in sources() if re.search(r"\br2r\b", code)} - {"bin"} == {
        "node"
    }


def test_tensorrt_wrapper_knows_nothing_of_detection():
    assert not imports()["tensorrt"] & {"detection", "frame", "rules", "settings"}
