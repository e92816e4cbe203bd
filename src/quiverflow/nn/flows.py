"""The assignment flow as a differentiable function."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from quiverflow.graphs import Graph
from quiverflow.nn.operators import flow_operator


def flow(
    costs: Tensor | None = None,
    graph: Graph | None = None,
    weights: Tensor | Sequence[Tensor] | None = None,
    time: float | Tensor = 5.0,
    *,
    initial: Tensor | None = None,
    log_initial: Tensor | None = None,
    method: str = "rk4",
    step: float | None = None,
    space: str | None = None,
    log: bool = False,
) -> Tensor:
    """Run `qf.flow` on a batch, with exact gradients by the costs or initial states, the weights and the time.

    Args:
        costs: With shape `(batch, *graph.shape, c)` or `(batch, *graph.shape, c, c)`, in any strides. Of a matrix, only
            the Hermitian part counts. Half precision is computed, and returned, in float32.
        graph: The edges, and the weights unless others are given.
        weights: `(E,)` or `(batch, E)`, in the order of `graph.edges`, used as given. On a grid, also planes of shape
            `(batch, K, *graph.shape)`, one for each of `graph.offsets`. For a `Cascade`, a list, by stage.
        time: How long to run: a number, or a tensor of one element.
        initial: States to start from, in place of costs.
        log_initial: Their logarithms, up to a constant, such as logits or the result of a call with `log=True`.
        method: As in `qf.flow`.
        step: As in `qf.flow`.
        space: As in `qf.flow`.
        log: Return log probabilities, the traceless logarithm of a matrix, or `artanh|d| d/|d|` for a Bloch vector.

    Returns:
        The states at `time`, with the shape of the input.
    """
    starts = [("costs", costs), ("initial", initial), ("log_initial", log_initial)]
    given = [(name, tensor) for name, tensor in starts if tensor is not None]
    if len(given) != 1:
        raise TypeError("Pass exactly one of costs, initial and log_initial.")
    start, values = given[0]
    if not isinstance(values, Tensor):
        raise TypeError(f"{start} must be a tensor, not {type(values).__name__}. For NumPy arrays, use qf.flow.")
    if not isinstance(graph, Graph):
        raise TypeError(f"graph is {type(graph).__name__}. Make one with qf.grid_graph, qf.knn_graph or qf.Graph.")
    stages = [] if weights is None else [weights] if isinstance(weights, Tensor) else list(weights)
    if not all(isinstance(stage, Tensor) and not stage.is_complex() for stage in stages):
        raise TypeError("weights must be a real tensor, or a list of one for each stage of a cascade.")
    duration = time if isinstance(time, Tensor) else torch.tensor(time, dtype=torch.float64)
    if duration.numel() != 1:
        raise ValueError(f"time has shape {tuple(duration.shape)}. Pass one time for the whole batch.")

    # PyTorch would take the tangent of a custom operator to be zero, without a word.
    if any(unpack_dual(tensor).tangent is not None for tensor in (values, duration, *stages)):
        raise NotImplementedError("qf.nn.flow has no forward-mode derivative. Use backward or torch.autograd.grad.")

    values = values.to(torch.promote_types(values.dtype, torch.float32))
    precision = torch.float64 if values.dtype in (torch.float64, torch.complex128) else torch.float32
    stages = [stage.to(values.device, precision) for stage in stages]
    record = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (values, duration, *stages))
    result, _ = flow_operator(values, stages, duration, graph.serial, start, log, method, step, space, record)
    if not log or space == "ball":
        return result
    if result.ndim == len(graph.shape) + 2:
        return result.log_softmax(-1)
    return result - torch.diag_embed(result.diagonal(0, -2, -1).mean(-1, keepdim=True).expand(result.shape[:-1]))
