"""Lets IPython's `%autoreload` update kernels and other decorated functions in place, as it does plain functions."""

import sys
from typing import Any, Self

from .source.texts import running_shell


class Decorated:
    """The base class of what our decorators return. `py_func` is the function as it was written.

    A subclass keeps its state in slots, since `functools.wraps` copies `__dict__`: a function that wrapped one of these
    would otherwise get its `py_func`, and be mistaken for it.
    """

    py_func: Any

    def __copy__(self) -> Self:
        """As with any function, a copy is the object itself."""
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def _take_definition(self, new: Any) -> None:
        """Makes this object behave as a newer definition of the same name does."""
        for kind in type(self).__mro__:
            for name in vars(kind).get("__slots__", ()):
                setattr(self, name, getattr(new, name))
        self.__dict__ = dict(vars(new))


def python_function(value: Any) -> Any:
    """The function that one of our decorators was given. Any other value, such as a wrapper, is itself."""
    return value.py_func if issubclass(type(value), Decorated) else value


def _is_redefinition(old: object, new: object) -> bool:
    return isinstance(old, Decorated) and type(old) is type(new) and old is not new


_RULE = (_is_redefinition, lambda old, new: old._take_definition(new))


def follow_autoreload() -> None:
    """Each decorator calls this, since the extension may be loaded at any time before a module is reloaded."""
    autoreload = sys.modules.get("IPython.extensions.autoreload")
    if autoreload and _RULE not in autoreload.UPDATE_RULES:
        autoreload.UPDATE_RULES.append(_RULE)


def rebind(old: object, new: object) -> None:
    """Points the session's variables at a new definition, for one that cannot be updated in place."""
    if shell := running_shell():
        shell.user_ns.update({name: new for name, value in shell.user_ns.items() if value is old})
