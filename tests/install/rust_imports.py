"""Finds which files of a Rust crate use which, following re-exports to where a name is defined.

A module or a path is a tuple of names. The crate's root is the empty tuple.
"""

import re

USE = re.compile(r"\buse ([^;]+);")


def _expand(tree):
    """The paths in one `use`, each with the name that it gets."""
    while braces := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        items = [braces[1] + item.strip() for item in braces[2].split(",") if item.strip()]
        tree = tree[: braces.start()] + ",".join(items) + tree[braces.end() :]
    for item in tree.split(","):
        path, _, alias = item.strip().partition(" as ")
        names = tuple(path.removesuffix("::self").split("::"))
        yield names, alias or names[-1]


def paths_in(code):
    """Each path that the code imports or spells out."""
    for tree in USE.findall(code):
        yield from (path for path, _ in _expand(tree))
    for path in re.findall(r"\b\w+(?:::\w+)+", USE.sub("", code)):
        yield tuple(path.split("::"))


class Crate:
    def __init__(self, source):
        """Reads each file's code, less its comments, strings, visibilities and tests."""
        self.code = {}
        for path in sorted(source.rglob("*.rs")):
            parts = path.relative_to(source).with_suffix("").parts
            if not re.search("^test|^needs_|tests$", parts[-1]):
                code = re.split(r"#\[cfg\(test\)\]\nmod \w+ \{", path.read_text())[0]
                module = parts[:-1] if parts[-1] in ("mod", "lib") else parts
                self.code[module] = re.sub(
                    r"""'"'|"(?:\\.|[^"\\])*"|//[^\n]*|pub\(in [\w:]+\)""", "", code, flags=re.S
                )
        self._imported = {
            module: {name: path for tree in USE.findall(code) for path, name in _expand(tree)}
            for module, code in self.code.items()
        }

    def imports(self, module):
        """The other modules that define what `module` uses."""
        return {self._origin(module, path) for path in paths_in(self.code[module])} - {module, None}

    def _origin(self, module, path):
        """The module that defines `path` as `module` spells it, or None for another crate's."""
        for index, name in enumerate(path):
            imported = self._imported[module].get(name)
            if name in ("crate", "super", "self"):
                module = {"crate": (), "super": module[:-1], "self": module}[name]
            elif (*module, name) in self.code:
                module = (*module, name)
            elif imported and imported[0] != name:
                return self._origin(module, imported + path[index + 1 :])
            else:
                return module if index > 0 else None
        return module
