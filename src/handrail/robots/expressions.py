"""The expressions of xacro files, evaluated so that they can compute values and do nothing else.

Xacro hands them to Python's `eval`, where a lambda, a generator's frame or `$(eval ...)` leads to the interpreter and
so to any code. Here only listed syntax compiles, only listed functions have names, and an attribute is an entry of a
table or a listed method of plain data. No module, class attribute or frame is ever within reach.
"""

import ast
import builtins
import math
import operator
from collections.abc import Iterable, Iterator, Mapping
from types import NoneType
from typing import Any

from handrail.errors import InputError

MAX_STEPS = 200_000
"""The most elements, expressions and rounds of a loop in one file. A humanoid takes about a tenth of this."""
MAX_LENGTH = 100_000
"""Of a range, and of repeated text or a repeated list."""
SYNTAX = (
    ast.Expression, ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.Call, ast.keyword, ast.Starred,
    ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.List, ast.Tuple, ast.Dict, ast.Set, ast.ListComp,
    ast.GeneratorExp, ast.comprehension, ast.Lambda, ast.arguments, ast.arg, ast.expr_context, ast.boolop, ast.cmpop,
    ast.unaryop, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd, ast.BitOr, ast.BitXor,
)  # fmt: skip
METHODS = {
    str: "capitalize count endswith find index isalpha isdigit isnumeric join lower lstrip partition removeprefix "
    "removesuffix replace rfind rpartition rsplit rstrip split startswith strip title upper",
    dict: "copy get items keys pop setdefault update values",
    list: "append copy count extend index insert pop remove reverse sort",
    tuple: "count index",
}
BUILTINS = (
    "abs all any bool dict divmod enumerate filter float frozenset int isinstance len list map max min ord repr "
    "reversed round set slice sorted str sum tuple zip"
)
PLAIN_TYPES = (bool, int, float, str, list, tuple, dict, set, NoneType)
SLOW_MATH = ("comb", "factorial", "perm")
"""These can take for ever."""


class Namespace(dict):
    """Names that are written after a dot, as in `math.pi`."""


class Evaluator:
    """Evaluates the expressions of one file.

    Args:
        namespaces: the types whose attributes are their entries and nothing else.
    """

    def __init__(self, *namespaces: type) -> None:
        self._namespaces, self._steps = (Namespace, *namespaces), 0

    def __call__(self, expression: str, symbols: Mapping[str, Any]) -> Any:
        """The value of `expression`, whose names are those of `symbols`."""
        self.step()
        tree = ast.parse(expression.strip(), mode="eval")
        for node in ast.walk(tree):
            if not isinstance(node, SYNTAX):
                raise InputError(f"an expression may not use {type(node).__name__}")
            if (name := getattr(node, "id", None) or getattr(node, "arg", None)) and name.startswith("__"):
                raise InputError(f"an expression may not use {name}")
            if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
                raise InputError("an expression may not assign")
        code = compile(ast.fix_missing_locations(_Guarding().visit(tree)), "<xacro>", "eval")
        guards = {"__attribute": self._attribute, "__counted": self._counted, "__times": _times, "__power": _power}
        return eval(code, _Scope(symbols, {"__builtins__": {}, **guards}))

    def step(self) -> None:
        """Count one step of work."""
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise InputError(f"it takes more than {MAX_STEPS:,} steps to expand")

    def _counted(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            self.step()
            yield item

    def _attribute(self, owner: Any, name: str) -> Any:
        if not isinstance(owner, self._namespaces):
            for kind, methods in METHODS.items():
                if isinstance(owner, kind) and name in methods.split():
                    return getattr(owner, name)
        if isinstance(owner, dict) and name in owner:
            return owner[name]
        raise InputError(f"an expression may not use .{name} of a {type(owner).__name__}, or there is none")


def functions() -> dict[str, Any]:
    """Python's functions that expressions may call, by themselves and within `python` and `math`."""
    python = Namespace({name: getattr(builtins, name) for name in BUILTINS.split()}, range=_range, type=_type)
    maths = Namespace({name: own for name, own in vars(math).items() if name[0] != "_" and name not in SLOW_MATH})
    bare = (
        "bool",
        "dict",
        "float",
        "int",
        "len",
        "list",
        "map",
        "max",
        "min",
        "range",
        "round",
        "sorted",
        "str",
        "abs",
    )
    return {**{name: python[name] for name in bare}, **maths, "python": python, "math": maths}


class _Scope(dict):
    """Looks a symbol up only when it is used, since xacro's properties are lazy."""

    def __init__(self, symbols: Mapping[str, Any], guards: dict[str, Any]) -> None:
        super().__init__(guards)
        self._symbols = symbols

    def __missing__(self, name: str) -> Any:
        return self._symbols[name]


class _Guarding(ast.NodeTransformer):
    """Turns attributes, loops, products and powers into calls of their guards."""

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return _call("__attribute", self.visit(node.value), ast.Constant(node.attr))

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = _call("__counted", node.iter)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        guard = {ast.Mult: "__times", ast.Pow: "__power"}.get(type(node.op))
        return _call(guard, node.left, node.right) if guard else node


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


def _times(left: Any, right: Any) -> Any:
    for items, count in ((left, right), (right, left)):
        if isinstance(count, int) and operator.length_hint(items) * count > MAX_LENGTH:
            raise InputError(f"an expression makes more than {MAX_LENGTH:,} items")
    return left * right


def _power(base: Any, exponent: Any) -> Any:
    math.pow(abs(base), exponent)  # overflows at once, where whole numbers would grow without end
    return base**exponent


def _range(*ends: int) -> range:
    if len(numbers := range(*ends)) > MAX_LENGTH:
        raise InputError(f"an expression makes more than {MAX_LENGTH:,} items")
    return numbers


def _type(value: Any) -> type | None:
    return next((kind for kind in PLAIN_TYPES if isinstance(value, kind)), None)
