"""The benchmark's kernels, by family. Each has a twin with the same algorithm in the CUDA C file of the same name."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from . import algebra, assorted, classic, discrete, fluids, images, networks, particles
from .problem import Problem, Scale

FAMILIES = (classic, images, fluids, particles, algebra, networks, discrete, assorted)
MAKERS: dict[str, Callable[[Scale], Problem]] = {
    name: make for family in FAMILIES for name, make in sorted(family.catalogue.makers.items())
}


def problem(name: str, shrink: int = 1) -> Problem:
    """`shrink` divides each side of a square, and its square divides a length."""
    return replace(MAKERS[name](Scale(shrink)), name=name)


def names(only: str = "") -> list[str]:
    """`only` has parts of names, or whole names of families, separated by `|`."""
    parts = only.split("|")
    chosen = {
        name for family in FAMILIES if family.__name__.rpartition(".")[2] in parts for name in family.catalogue.makers
    }
    return [name for name in MAKERS if name in chosen or any(part in name for part in parts)]


def problems(shrink: int = 1, only: str = "") -> Iterator[Problem]:
    return (problem(name, shrink) for name in names(only))
