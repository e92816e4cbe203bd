"""Quivers: directed graphs with named arrows, which may be parallel."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any, NamedTuple, Self

from quiverflow import nearring
from quiverflow.checks import as_count
from quiverflow.quivers.paths import Path


class Arrow(NamedTuple):
    """Where an arrow starts and ends."""

    tail: Hashable
    head: Hashable


class Quiver:
    """A directed graph that may have parallel arrows, loops and cycles.

    Args:
        arrows: `name: (tail, head)` for each arrow.
        vertices: Every vertex, to fix their order or to add some that no arrow touches. By default the ends of the
            arrows, in order of first appearance.

    Attributes:
        arrows: The tail and head of each arrow, by name.
        vertices: The vertices.
        incoming: The names of the arrows into each vertex.
        outgoing: The names of the arrows out of each vertex.
        sources: The vertices that no arrow enters.
        sinks: The vertices that no arrow leaves.
        depths: The length of the longest path into each vertex. All are 0 if there is a cycle.
        order: The vertices by depth, so that each comes after all that lead to it.
        cycle: The vertices round one oriented cycle, with the first repeated at the end. Empty if there is none.
    """

    def __init__(self, arrows: Mapping[Any, Sequence[Hashable]], vertices: Iterable[Hashable] | None = None) -> None:
        if not isinstance(arrows, Mapping):
            raise TypeError(f"arrows is a {type(arrows).__name__}. Pass a dict of name: (tail, head).")
        for name, ends in arrows.items():
            if not isinstance(ends, tuple | list) or len(ends) != 2:
                raise ValueError(f"Arrow {name!r} is {ends!r}. Give it as a pair (tail, head).")
        self.arrows: Mapping[Hashable, Arrow] = {name: Arrow(*ends) for name, ends in arrows.items()}
        touched = [vertex for ends in self.arrows.values() for vertex in ends]
        self.vertices = tuple(dict.fromkeys(touched if vertices is None else vertices))
        if not self.vertices:
            raise ValueError("The quiver is empty. Give it an arrow or a vertex.")
        self.incoming: Mapping[Hashable, list[Hashable]] = {vertex: [] for vertex in self.vertices}
        self.outgoing: Mapping[Hashable, list[Hashable]] = {vertex: [] for vertex in self.vertices}
        self.check_vertices(touched, "arrows")
        for name, (tail, head) in self.arrows.items():
            self.outgoing[tail].append(name)
            self.incoming[head].append(name)
        self.sources = tuple(vertex for vertex in self.vertices if not self.incoming[vertex])
        self.sinks = tuple(vertex for vertex in self.vertices if not self.outgoing[vertex])
        tails = {vertex: [self.arrows[name].tail for name in names] for vertex, names in self.incoming.items()}
        self.cycle: tuple[Hashable, ...] = ()
        self.depths = dict.fromkeys(self.vertices, 0)
        try:
            for vertex in TopologicalSorter(tails).static_order():
                self.depths[vertex] = max((self.depths[tail] + 1 for tail in tails[vertex]), default=0)
        except CycleError as error:
            self.cycle = tuple(error.args[1])
        # Saved networks rely on this order, so it must not be left to graphlib.
        self.order = tuple(sorted(self.vertices, key=self.depths.__getitem__))

    @classmethod
    def chain(cls, length: int) -> Self:
        """The quiver of a layered network: vertices `0` to `length`, and arrows `"w1"`, `"w2"`, ... into them."""
        return cls({f"w{head}": (head - 1, head) for head in range(1, as_count(length, "length") + 1)})

    @property
    def is_acyclic(self) -> bool:
        """Whether there is no oriented cycle."""
        return not self.cycle

    def path(self, *arrows: Hashable) -> Path:
        """The path along these arrows, in the order travelled."""
        if not arrows:
            raise ValueError("A path needs an arrow. For the path that stays at a vertex, use trivial_path(vertex).")
        self.check_arrows(arrows, "The path")
        for first, second in pairwise(arrows):
            if self.arrows[first].head != self.arrows[second].tail:
                raise ValueError(
                    f"Arrow {first!r} ends at {self.arrows[first].head!r}, but {second!r} starts at "
                    f"{self.arrows[second].tail!r}. List the arrows in the order travelled."
                )
        return Path(self.arrows[arrows[0]].tail, self.arrows[arrows[-1]].head, arrows)

    def trivial_path(self, vertex: Hashable) -> Path:
        """The path that stays at a vertex."""
        self.check_vertices([vertex], "The path")
        return Path(vertex, vertex)

    def paths(self, *, tail: Hashable = None, head: Hashable = None, max_length: int | None = None) -> Iterator[Path]:
        """Yield the paths one at a time, trivial ones included.

        Args:
            tail: Keep only paths that start here.
            head: Keep only paths that end here.
            max_length: The most arrows in a path. A quiver with cycles needs it.
        """
        starts, ends = self._chosen(tail, "tail"), self._chosen(head, "head")
        if max_length is None:
            self.check_acyclic("Listing paths without max_length")
        limit = len(self.vertices) if max_length is None else as_count(max_length, "max_length", minimum=0)
        return self._walk(starts, self._distances(ends), limit)

    def count_paths(self, *, tail: Hashable = None, head: Hashable = None) -> int:
        """How many paths `paths` would yield, without listing them. With no arguments, the dimension of ℂQ."""
        self.check_acyclic("Counting paths")
        counts = dict.fromkeys(self.vertices, 0) | dict.fromkeys(self._chosen(tail, "tail"), 1)
        for vertex in self.order:
            counts[vertex] += sum(counts[self.arrows[name].tail] for name in self.incoming[vertex])
        return sum(counts[vertex] for vertex in self._chosen(head, "head"))

    def moduli_dimension(self, dimensions: Any, framings: Any) -> int:
        """The dimension of the moduli space of stable framed representations, over their field.

        Args:
            dimensions: The dimension `d` of `V` at each vertex: one number, a mapping, or a sequence in the order of
                `vertices`.
            framings: The dimension `n` of `F`, likewise.

        Raises:
            ValueError: If no representation of these dimensions is stable, so that the space is empty.
        """
        d, n = self.dimension_vector(dimensions, "dimensions"), self.dimension_vector(framings, "framings")
        supply = {v: n[v] + sum(d[self.arrows[name].tail] for name in self.incoming[v]) for v in self.vertices}
        occupied = Quiver({name: ends for name, ends in self.arrows.items() if d[ends.head]}, self.vertices)
        reached = occupied._distances([vertex for vertex in self.vertices if n[vertex] and d[vertex]], backward=False)
        for vertex in self.vertices:
            if (most := supply[vertex] * (vertex in reached)) < d[vertex]:
                raise ValueError(
                    f"The moduli space is empty: the framings reach at most {most} of the {d[vertex]} dimensions at "
                    f"{vertex!r}. Lower that dimension or raise its framing's."
                )
        return sum(d[vertex] * (supply[vertex] - d[vertex]) for vertex in self.vertices)

    def network(self, *, gain: float = 1, bias: bool = True) -> nearring.Element:
        """The quiver's network as an element of the near-ring, from the sources' framing spaces to the sinks'.

        Args:
            gain: A factor on every `e*`.
            bias: Treat the columns of each framing past the first `d` as biases, as `Representation.forward` does.
                Without it, the element is that of Example 3.4, and `σ` acts on all of `F`.
        """
        self.check_acyclic("A network")
        states: dict[Hashable, nearring.Element] = {}
        outputs = []
        for vertex in self.order:
            framing, adjoint = nearring.framing(vertex)
            value = nearring.framing_unit(vertex)
            if self.incoming[vertex]:
                arriving = [(name, self.arrows[name].tail) for name in self.incoming[vertex]]
                terms = [nearring.generator(name, tail, vertex) @ states[tail] for name, tail in arriving]
                constant = [framing @ (nearring.activation("bias", vertex) @ 0)] if bias else []
                value = gain * (adjoint @ nearring.total(terms + constant))
                if self.outgoing[vertex]:
                    value = nearring.activation("σ", vertex) @ value
            value = nearring.activation("cut", vertex) @ value if bias else value
            states[vertex] = framing @ value
            outputs += [] if self.outgoing[vertex] else [value]
        return nearring.total(outputs)

    def dimension_vector(self, sizes: Any, name: str = "dimensions", *, minimum: int = 0) -> dict[Hashable, int]:
        """A size for each vertex, from one number, a mapping, or a sequence in the order of `vertices`."""
        if isinstance(sizes, Mapping):
            self.check_vertices(sizes, name, complete=True)
            sizes = [sizes[vertex] for vertex in self.vertices]
        sizes = list(sizes) if isinstance(sizes, Iterable) else [sizes] * len(self.vertices)
        if len(sizes) != len(self.vertices):
            raise ValueError(f"{name} has {len(sizes)} entries. Give one for each of {len(self.vertices)} vertices.")
        return {v: as_count(n, f"{name}[{v!r}]", minimum=minimum) for v, n in zip(self.vertices, sizes, strict=True)}

    def check_vertices(self, given: Iterable[Hashable], name: str, *, complete: bool = False) -> None:
        """Refuse anything that is not a vertex and, if `complete`, any vertex left out."""
        _check_names(given, self.incoming, name, "vertex", complete)

    def check_arrows(self, given: Iterable[Hashable], name: str, *, complete: bool = False) -> None:
        """Refuse anything that is not an arrow's name and, if `complete`, any arrow left out."""
        _check_names(given, self.arrows, name, "arrow", complete)

    def check_acyclic(self, purpose: str) -> None:
        """Refuse a quiver with a cycle, and name the cycle."""
        if self.cycle:
            raise ValueError(
                f"{purpose} needs an acyclic quiver, and this one has the cycle {' → '.join(map(str, self.cycle))}."
            )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Quiver):
            return NotImplemented
        return self.arrows == other.arrows and set(self.vertices) == set(other.vertices)

    def __hash__(self) -> int:
        return hash(frozenset(self.arrows.items()))

    def __repr__(self) -> str:
        arrows = {name: tuple(ends) for name, ends in self.arrows.items()}
        return f"Quiver({arrows}, vertices={self.vertices})"

    def _chosen(self, vertex: Hashable, name: str) -> tuple[Hashable, ...]:
        if vertex is None:
            return self.vertices
        self.check_vertices([vertex], name)
        return (vertex,)

    def _distances(self, ends: Iterable[Hashable], *, backward: bool = True) -> dict[Hashable, int]:
        """The fewest arrows to one of `ends`, or from one, for each vertex that has such a path."""
        distances = dict.fromkeys(ends, 0)
        queue = list(distances)
        for vertex in queue:
            for name in (self.incoming if backward else self.outgoing)[vertex]:
                if (neighbour := self.arrows[name].tail if backward else self.arrows[name].head) not in distances:
                    distances[neighbour] = distances[vertex] + 1
                    queue.append(neighbour)
        return distances

    def _walk(self, starts: Sequence[Hashable], distances: Mapping[Hashable, int], limit: int) -> Iterator[Path]:
        pending = [Path(vertex, vertex) for vertex in reversed(starts)]
        while pending:
            path = pending.pop()
            if path.head in distances and len(path.arrows) + distances[path.head] <= limit:
                if distances[path.head] == 0:
                    yield path
                onward = reversed(self.outgoing[path.head])
                pending += [Path(path.tail, self.arrows[name].head, (*path.arrows, name)) for name in onward]


def _check_names(
    given: Iterable[Hashable], known: Mapping[Hashable, Any], name: str, kind: str, complete: bool
) -> None:
    present = dict.fromkeys(given)
    if unknown := [key for key in present if key not in known]:
        listed = ", ".join(map(repr, list(known)[:8])) + ", ..." * (len(known) > 8)
        raise ValueError(f"{name} names {unknown[0]!r}, but the quiver has no such {kind}. Choose from {listed}.")
    if complete and (missing := [key for key in known if key not in present]):
        raise ValueError(f"{name} has nothing for the {kind} {missing[0]!r}. Give one entry for each {kind}.")
