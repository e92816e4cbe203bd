"""Symmetric matrices stored as a list of their components, in an order that differs from tool to tool."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

ORDERS = {
    "fsl": "xx,xy,xz,yy,yz,zz",
    "mrtrix": "xx,yy,zz,xy,xz,yz",
    "dipy": "xx,xy,yy,xz,yz,zz",
    "nifti": "xx,xy,yy,xz,yz,zz",
}


def component_table(count: int, order: str | None, intent: str | None = None, names: Sequence[str] = ()) -> Any:
    """A square table of the component that holds each entry of the matrix."""
    size = (math.isqrt(8 * count + 1) - 1) // 2
    triangle = size * (size + 1) // 2 == count
    if order is not None:
        if (table := _named_table(ORDERS.get(order.lower(), order).split(","), count)) is None:
            raise ValueError(
                f"--order {order} does not describe its {count} components. Choose from {', '.join(ORDERS)}, "
                "or list each component once, as in xx,xy,yy."
            )
        return table
    if intent == "symmetric matrix" and triangle:
        # The standard stores the lower triangle, row by row.
        low, high = np.sort(np.indices((size, size)), axis=0)
        return high * (high + 1) // 2 + low
    if (table := _named_table([name[-2:] for name in names], count)) is not None:
        return table
    if math.isqrt(count) ** 2 == count > 1:
        return np.arange(count).reshape(math.isqrt(count), -1)
    if count not in (3, 6):
        raise ValueError(f"it has {count} components, which make no square matrix. Name its axes with --axes.")
    choices = "fsl, mrtrix or dipy" if count == 6 else "xx,xy,yy or xx,yy,xy"
    raise ValueError(f"it does not say in which order its {count} tensor components come. Pass --order {choices}.")


def _named_table(names: Sequence[str], count: int) -> Any:
    pairs = ["".join(sorted(name.strip().lower())) for name in names]
    letters = {3: "xy", 6: "xyz"}.get(count, "")
    entries = [["".join(sorted(row + column)) for column in letters] for row in letters]
    if not letters or sorted(pairs) != sorted({entry for row in entries for entry in row}):
        return None
    return np.array([[pairs.index(entry) for entry in row] for row in entries])


def unpack(components: Any, table: Any) -> Any:
    """Matrices, from components on the last axis."""
    return components[..., table.ravel().tolist()].reshape(*components.shape[:-1], *table.shape)
