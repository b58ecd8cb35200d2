"""Imports run one way."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import handrail

SOURCE = Path(handrail.__file__).parent
MODULES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in SOURCE.rglob("*.py")
}
del MODULES["__init__"]


def imported(path):
    """The modules of Handrail that a file imports, inside its functions too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and f"{node.module}.".startswith("handrail."):
            for alias in node.names:
                own = f"{node.module}.{alias.name}".removeprefix("handrail.")
                yield own if own in MODULES else own.rpartition(".")[0]


GRAPH = {name: set(imported(path)) & MODULES.keys() for name, path in MODULES.items()}


def test_there_is_no_cycle():
    assert len(list(TopologicalSorter(GRAPH).static_order())) == len(MODULES)


def test_the_library_does_not_import_its_tasks_benchmarks_or_commands():
    top = ("tasks", "bench", "cli", "__main__")
    upward = {name: own for name, own in GRAPH.items() if not name.startswith(top)}
    assert [(name, other) for name, own in upward.items() for other in own if other.startswith(top)] == []


def test_the_filter_knows_nothing_of_denoising():
    lower = [own for name, own in GRAPH.items() if name.startswith(("filter", "optimize", "checking", "geometry"))]
    assert [
        other for own in lower for other in own if other.startswith(("sampling", "methods", "hosts", "planning"))
    ] == []
