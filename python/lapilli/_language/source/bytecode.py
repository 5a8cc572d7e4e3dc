"""Decides whether a definition in a text compiles to a given code object.

The definition is compiled alone, and never run. CPython's output also depends on what surrounds a function, so that
much is rebuilt around it: the variables of its closure, and the names that its module imports, whose methods are called
by other instructions.
"""

import __future__

import ast
import contextlib
import copy
import functools
import inspect
import marshal
import re
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

# The start of a name such as `__x`, to which Python adds the name of the class that it is written in.
PRIVATE_NAME = re.compile(r"(?<!def )\b(?=__\w+\b(?<!__))")
_KEPT_TREES = 8
_STATEMENTS = (ast.stmt, ast.excepthandler, ast.match_case)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_KIND_FLAGS = (
    inspect.CO_VARARGS
    | inspect.CO_VARKEYWORDS
    | inspect.CO_GENERATOR
    | inspect.CO_COROUTINE
    | inspect.CO_ASYNC_GENERATOR
)
# What pytest imports into a module whose assertions it rewrites.
_PYTEST_IMPORTS = frozenset(("@py_builtins", "@pytest_ar"))
_FILENAME = "<lapilli source check>"

# Python has already given any warning about the code that is compiled here, when it compiled it to run it.
warnings.filterwarnings("ignore", module=_FILENAME)


@dataclass(frozen=True)
class Definition:
    """A function's tree, with what surrounds it."""

    node: FunctionNode
    class_name: str | None
    statement: ast.stmt
    """The top-level statement that holds it."""
    module: ast.Module
    module_text: str

    @property
    def has_private_names(self) -> bool:
        lines = self.module_text.split("\n")[self.node.lineno - 1 : self.node.end_lineno]
        return self.class_name is not None and any(map(PRIVATE_NAME.search, lines))


@functools.lru_cache(_KEPT_TREES)
def parsed(text: str) -> ast.Module | None:
    """The tree of a text, which callers must not change. None if the text is not Python."""
    try:
        tree: ast.Module = _compile(text, ast.PyCF_ONLY_AST)
    except (SyntaxError, ValueError, RecursionError):
        return None
    return tree


def _compile(program: str | ast.Module, flags: int) -> Any:
    return compile(program, _FILENAME, "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)


def definitions(text: str, name: str) -> Iterator[Definition]:
    """Every function in a text that has a name, which may be "<lambda>"."""
    module = parsed(text)
    if module is None:
        return
    # Only a search for lambdas needs to enter expressions, which are most of a tree.
    entered = ast.AST if name == "<lambda>" else _STATEMENTS
    for statement in module.body:
        pending: list[tuple[ast.AST, str | None]] = [(statement, None)]
        while pending:
            node, class_name = pending.pop()
            if isinstance(node, FunctionNode) and getattr(node, "name", "<lambda>") == name:
                yield Definition(node, class_name, statement, module, text)
            class_name = node.name if isinstance(node, ast.ClassDef) else class_name
            pending += [(child, class_name) for child in ast.iter_child_nodes(node) if isinstance(child, entered)]


def compiles_to(definition: Definition, code: CodeType, namespace: dict[str, Any]) -> bool:
    """`namespace` holds the globals of the function that has the code."""
    wanted, flags = fingerprint(code), code.co_flags & __future__.annotations.compiler_flag
    for results in (_alone(definition, code.co_freevars, namespace, flags), _in_place(definition, flags)):
        # Other surroundings can make a definition invalid, and CPython compiles deeper expressions from text than from a tree.
        with contextlib.suppress(SyntaxError, RecursionError):
            if wanted in map(fingerprint, results):
                return True
    return False


def _alone(
    definition: Definition, closure: tuple[str, ...], namespace: dict[str, Any], flags: int
) -> Iterator[CodeType]:
    """A definition's code, for each way in which Python may have been given it."""
    # A file is compiled whole, IPython compiles each statement of a cell alone, and `%autoreload` each function.
    import_sets = dict.fromkeys([_imports(definition.statement), _imports(definition.module), frozenset()])
    for node, more in _forms(definition.node, namespace):
        for imports in import_sets:
            yield _compile_alone(node, closure, imports | more, flags)


def _in_place(definition: Definition, flags: int) -> Iterator[CodeType]:
    """A definition's code when its whole text is compiled. This is slower, but leaves out none of its surroundings."""
    node = definition.node
    # Code is told apart by its name and line, which two lambdas can share. A class may have mangled its names.
    if isinstance(node, ast.Lambda) or definition.has_private_names:
        return
    place = node.name, (node.decorator_list[0] if node.decorator_list else node).lineno
    for code in nested_code(_compile(definition.module_text, flags)):
        if (code.co_name, code.co_firstlineno) == place:
            yield code


def _imports(node: ast.AST) -> frozenset[str]:
    """The global names that a module or a statement binds by importing."""
    names, pending = set(), [node]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Import | ast.ImportFrom):
            names |= {alias.asname or alias.name.partition(".")[0] for alias in node.names if alias.name != "*"}
        elif not isinstance(node, _SCOPES):
            pending += [child for child in ast.iter_child_nodes(node) if isinstance(child, _STATEMENTS)]
    return frozenset(names)


def _forms(node: FunctionNode, namespace: dict[str, Any]) -> Iterator[tuple[FunctionNode, frozenset[str]]]:
    """The trees with a function's meaning that Python may have been given, each with the imports that it adds."""
    yield node, frozenset()
    if _PYTEST_IMPORTS <= namespace.keys() and (pytest := sys.modules.get("_pytest.assertion.rewrite")):
        rewritten = copy.deepcopy(node)
        loader = namespace.get("__loader__")
        text = loader.get_data(namespace["__file__"]) if isinstance(loader, pytest.AssertionRewritingHook) else b""
        pytest.rewrite_asserts(ast.Module([_statement(rewritten)], []), text, None, getattr(loader, "config", None))
        yield rewritten, _PYTEST_IMPORTS
        yield rewritten, frozenset()
    # `%autoreload` compiles what `ast.unparse` gives. CPython keeps a `NOP` for some lines, so the layout matters.
    statement: Any = ast.parse(ast.unparse(node)).body[0]
    yield getattr(statement, "value", statement), frozenset()


def _statement(node: FunctionNode) -> ast.stmt:
    return ast.copy_location(ast.Expr(node), node) if isinstance(node, ast.Lambda) else node


def _compile_alone(node: FunctionNode, closure: tuple[str, ...], imports: frozenset[str], flags: int) -> CodeType:
    bare = copy.copy(node)
    if not isinstance(bare, ast.Lambda):
        # Under its own name, a function would find itself in its closure rather than among the globals.
        bare.name, bare.decorator_list = "__function__", []
    bare.args = copy.copy(node.args)
    bare.args.defaults, bare.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    module: Any = ast.parse(f"def __outer__({', '.join(closure)}): pass")
    module.body[0].body = [_statement(bare)]
    if imports:
        module.body.append(ast.fix_missing_locations(ast.Import([ast.alias(name) for name in imports])))
    name = getattr(bare, "name", "<lambda>")
    return next(code for code in nested_code(_compile(module, flags)) if code.co_name == name)


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """A code object, and then all those within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def fingerprint(code: CodeType) -> object:
    """A value that is equal for two code objects if they do the same, whatever their names and positions."""
    constants = list(code.co_consts)
    if not code.co_flags & inspect.CO_OPTIMIZED:
        # The body of a class holds its qualified name, which starts with those of the functions around it.
        constants = [each for each in constants if not isinstance(each, str) or each != code.co_qualname]
    elif constants and isinstance(constants[0], str):
        # `%autoreload` indents the docstring of a method.
        constants[0] = inspect.cleandoc(constants[0]).rstrip()
    parameters = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags & _KIND_FLAGS
    names = code.co_names, code.co_varnames, code.co_cellvars, code.co_freevars
    # Unlike `==`, marshalling tells 1 from 1.0 and 0.0 from -0.0. Its version 2 does not depend on what is interned.
    values = [fingerprint(each) if isinstance(each, CodeType) else marshal.dumps(each, 2) for each in constants]
    return code.co_code, code.co_exceptiontable, parameters, names, values
