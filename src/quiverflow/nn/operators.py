"""The engine as a pair of PyTorch operators.

Operators take only tensors and numbers. So a graph goes in as its serial number, and the record of a forward pass comes
out as a ticket: a tensor that holds the record's number, and whose memory keeps the record alive.
"""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from quiverflow.flows.layers import Layer, Setup
from quiverflow.graphs.base import LIVE_GRAPHS
from quiverflow.native.devices import adopt, choose_device, export, using
from quiverflow.native.threads import limit_threads


class _Ticket(np.ndarray):
    layer: Layer | None
    graph: Any


_tickets: WeakValueDictionary[int, _Ticket] = WeakValueDictionary()
_numbers = itertools.count()


@contextmanager
def _device_of(values: Tensor) -> Iterator[None]:
    with limit_threads(torch.get_num_threads()), using(choose_device(None, values)):
        yield


def _array(tensor: Tensor) -> Any:
    return adopt(tensor if tensor.is_cuda else tensor.numpy(force=True))


def _tensor(array: Any) -> Tensor:
    return torch.as_tensor(export(array))


def _layer(values: Tensor, weights: list[Tensor], time: Tensor, graph: int, *options: Any) -> Layer:
    arrays = [_array(tensor) for tensor in (values, *weights)]
    return Layer(Setup(LIVE_GRAPHS[graph], *options), arrays[0], arrays[1:], time.item())


@torch.library.custom_op("quiverflow::flow", mutates_args=(), device_types=("cpu", "cuda"))
def flow_operator(
    values: Tensor,
    weights: list[Tensor],
    time: Tensor,
    graph: int,
    start: str,
    logarithm: bool,
    method: str,
    step: float | None,
    space: str | None,
    record: bool,
) -> tuple[Tensor, Tensor]:
    """The result of a `Layer`, and a ticket for its record."""
    with _device_of(values):
        layer = _layer(values, weights, time, graph, start, logarithm, method, step, space)
        result = _tensor(layer.forward(record=record))
    ticket = np.array([next(_numbers)]).view(_Ticket)
    ticket.layer, ticket.graph = layer if record else None, LIVE_GRAPHS[graph]
    _tickets[ticket.item()] = ticket
    return result, torch.from_numpy(ticket)


@torch.library.custom_op("quiverflow::flow_backward", mutates_args=(), device_types=("cpu", "cuda"))
def _backward_operator(
    gradient: Tensor,
    ticket: Tensor,
    by_weights: bool,
    by_time: bool,
    values: Tensor,
    weights: list[Tensor],
    time: Tensor,
    graph: int,
    start: str,
    logarithm: bool,
    method: str,
    step: float | None,
    space: str | None,
) -> list[Tensor]:
    """The gradients by the values, the time and, if asked for, each array of weights."""
    layer = None
    if (held := _tickets.get(int(ticket))) is not None:
        layer, held.layer = held.layer, None
    with _device_of(values):
        if layer is None:  # A backward pass uses up the record, so another one starts again.
            layer = _layer(values, weights, time, graph, start, logarithm, method, step, space)
            layer.forward(record=True)
        by_values, by_stage, rate = layer.backward(_array(gradient), weights=by_weights, time=by_time)
        return [_tensor(by_values), time.new_full(time.shape, rate), *map(_tensor, by_stage)]


@flow_operator.register_fake
def _(values: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return values.new_empty(values.shape), torch.empty(1, dtype=torch.int64, device="cpu")


@_backward_operator.register_fake
def _(_gradient: Tensor, _ticket: Tensor, by_weights: bool, _by_time: bool, *inputs: Any) -> list[Tensor]:
    values, weights, time = inputs[:3]
    return [tensor.new_empty(tensor.shape) for tensor in (values, time, *(weights if by_weights else ()))]


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    values, weights, time, *ctx.options, _ = inputs
    # Hooks on saved tensors may swap the ticket for a copy, so the graph is held here too.
    ctx.graph = LIVE_GRAPHS.get(inputs[3]) if isinstance(inputs[3], int) else None
    ctx.wanted = any(each.requires_grad for each in weights), time.requires_grad
    ctx.save_for_backward(output[1], values, time, *weights)


def _backward(ctx: Any, gradient: Tensor, _: Any) -> tuple[Any, ...]:
    ticket, values, time, *weights = ctx.saved_tensors
    by_values, by_time, *by_weights = _backward_operator(
        gradient, ticket, *ctx.wanted, values, weights, time, *ctx.options
    )
    return by_values, by_weights or [None] * len(weights), by_time, *[None] * 7


def _refuse(*_: Any) -> None:
    raise NotImplementedError("qf.nn.flow has no second derivatives. Detach its gradient before differentiating again.")


flow_operator.register_autograd(_backward, setup_context=_remember)
_backward_operator.register_autograd(_refuse)
