"""A module imports only from its own layer and from those below it, and never in a circle."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "python" / "hsm_rs"
#: From the bottom up. Parts that share a layer do not import each other.
LAYERS = [
    ["_core", "_errors"],
    ["_checks", "_runtime", "_schema"],
    ["_region_features", "_images"],
    ["_features", "_targets", "_metrics", "io.images"],
    ["_estimator", "_stored"],
    ["_kernel"],
    ["_svm", "_encoding"],
    ["_index"],
    ["_files"],
    ["io.model_file", "io.tables"],
    ["_datasets"],
    ["io.feature_files"],
    ["io.datasets"],
    ["io.benchmarks", "_recipes"],
    ["_places", "_search"],
    ["plot", "_pages"],
    ["_evaluation"],
    ["cli"],
    ["__main__"],
]
CORE_LAYERS = [
    ["error"],
    ["runtime"],
    ["matrix", "linalg", "libsvm"],
    ["kernel", "descriptor", "codebook", "search"],
    ["svm", "encoding"],
    ["bindings"],
]


def module_name(path):
    return ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__")


MODULES = {module_name(path): path for path in PACKAGE.rglob("*.py")}


def imports(module):
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("hsm_rs"):
            for alias in node.names:
                names = (f"{node.module}.{alias.name}", node.module)
                names = (name.removeprefix("hsm_rs.") for name in names)
                yield from [name for name in names if name in MODULES][:1]


def part(module):
    return module if module.startswith("io.") else module.split(".")[0]


def upward(edges, layers):
    level = {name: number for number, layer in enumerate(layers) for name in layer}
    return sorted({(a, b) for a, b in edges if a != b and level[a] <= level[b]})


def test_python_imports_go_down():
    assert upward([(part(a), part(b)) for a in MODULES for b in imports(a)], LAYERS) == []


def test_python_imports_form_no_circle():
    order = TopologicalSorter({module: set(imports(module)) for module in MODULES})
    assert len(list(order.static_order())) == len(MODULES)


def test_rust_imports_go_down():
    names = "|".join(name for layer in CORE_LAYERS for name in layer)
    edges = [
        (path.relative_to(ROOT / "src").parts[0], used)
        for path in (ROOT / "src").glob("*/*.rs")
        for used in re.findall(rf"crate::({names})\b", path.read_text("utf-8"))
    ]
    assert edges
    assert upward(edges, CORE_LAYERS) == []


def test_the_source_never_gives_up_on_types():
    files = [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.pyi")]
    pattern = re.compile(r"from typing import .*\bAny\b|typing\.Any")
    assert [path.name for path in files if pattern.search(path.read_text("utf-8"))] == []
