"""What a stretch of symbols does to an automaton, as one matrix.

With `n` states that do not halt, a block has `n` columns. Its first `n` rows, `T`, give the amplitude that survives.
Its other rows, `R`, give the amplitude that is accepted on the way, so that `R†R` is the acceptance operator. A
measure-once automaton has no such rows. Two blocks in a row give `(T₂T₁, [R₂T₁; R₁])`.
"""

import numpy as np

from quiverflow.checks import Array


def compose(first: Array, second: Array) -> Array:
    """The blocks that read `first` and then `second`. Stacks of blocks broadcast."""
    size = first.shape[-1]
    both = second @ first[..., :size, :]
    if first.shape[-2] == size:
        return both
    earlier = np.broadcast_to(first[..., size:, :], (*both.shape[:-2], first.shape[-2] - size, size))
    return shortened(np.concatenate([both, earlier], axis=-2))


def shortened(block: Array) -> Array:
    """The same block, or stack of them, with at most `n` rows in `R`."""
    size = block.shape[-1]
    if block.shape[-2] <= 2 * size:
        return block
    return np.concatenate([block[..., :size, :], np.linalg.qr(block[..., size:, :], mode="r")], axis=-2)


def power(block: Array, count: int) -> Array:
    """A block repeated at least once, by squaring."""
    result = block
    for bit in bin(count)[3:]:
        result = compose(result, result)
        result = compose(result, block) if bit == "1" else result
    return result


def levels(letters: Array, depth: int) -> list[Array]:
    """The blocks of all words of each length from 1 to `depth`, in alphabetical order."""
    found = [letters]
    while len(found) < depth:
        longer = compose(found[-1][:, None], letters)
        found.append(longer.reshape(-1, *longer.shape[2:]))
    return found


def depth_within(symbols: int, count: float) -> int:
    """The greatest length, from 1 to 16, up to which there are at most `count` words."""
    depth, total = 1, symbols
    while depth < 16 and (total := total + symbols ** (depth + 1)) <= count:
        depth += 1
    return depth


def weight(amplitudes: Array) -> Array:
    """The squared length of vectors along the last axis."""
    return np.vecdot(amplitudes, amplitudes).real
