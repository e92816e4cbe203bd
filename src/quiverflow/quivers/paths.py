"""Paths in a quiver, and their linear combinations: the path algebra ℂQ."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Complex
from types import MappingProxyType
from typing import Any, cast


class PathCombination:
    """An element of the path algebra: a finite linear combination of paths.

    Elements add, subtract and scale. `q @ p`, or `q * p`, is `p` and then `q`, as for matrices. It is zero if `p`
    does not end where `q` starts.
    """

    __array_ufunc__ = None

    def __init__(self, terms: Iterable[tuple["Path", complex]] = ()) -> None:
        collected: dict[Path, complex] = {}
        for path, coefficient in terms:
            collected[path] = collected.get(path, 0) + coefficient
        self._terms = {path: coefficient for path, coefficient in collected.items() if coefficient != 0}

    @property
    def terms(self) -> Mapping["Path", complex]:
        """The coefficient of each path."""
        return MappingProxyType(self._terms)

    def __add__(self, other: Any) -> "PathCombination":
        if isinstance(other, PathCombination):
            return PathCombination([*self.terms.items(), *other.terms.items()])
        return self if isinstance(other, Complex) and other == 0 else NotImplemented

    __radd__ = __add__

    def __neg__(self) -> "PathCombination":
        return -1 * self

    def __sub__(self, other: Any) -> "PathCombination":
        return self + -other

    def __rmul__(self, scale: Any) -> "PathCombination":
        if not isinstance(scale, Complex):
            return NotImplemented
        return PathCombination((path, cast(complex, coefficient * scale)) for path, coefficient in self.terms.items())

    def __mul__(self, other: Any) -> "PathCombination":
        return self @ other if isinstance(other, PathCombination) else self.__rmul__(other)

    def __matmul__(self, other: Any) -> "PathCombination":
        if not isinstance(other, PathCombination):
            return NotImplemented
        product = PathCombination(
            (Path(first.tail, second.head, first.arrows + second.arrows), early * late)
            for second, late in self.terms.items()
            for first, early in other.terms.items()
            if first.head == second.tail
        )
        return next(iter(product.terms)) if list(product.terms.values()) == [1] else product

    def __eq__(self, other: object) -> bool:
        if isinstance(other, PathCombination):
            return self.terms == other.terms
        return not self.terms if isinstance(other, Complex) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        return " + ".join(f"{'' if c == 1 else f'{c} '}{path}" for path, c in self.terms.items()) or "0"


@dataclass(frozen=True, repr=False)
class Path(PathCombination):
    """A path from `tail` to `head`, with its `arrows` in the order travelled. `Quiver.path` makes one."""

    tail: Hashable
    head: Hashable
    arrows: tuple[Hashable, ...] = ()

    @property
    def terms(self) -> Mapping["Path", complex]:
        """The path itself, with coefficient 1."""
        return {self: 1}

    def __repr__(self) -> str:
        return "·".join(map(str, reversed(self.arrows))) or f"1[{self.tail}]"
