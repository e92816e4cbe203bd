"""The near-ring of Jeffreys and Lau: algorithms as trees, their differential forms, and the modules that run them."""

from quiverflow.nearring.activations import Activation, as_activation
from quiverflow.nearring.elements import (
    Element,
    activation,
    derivative,
    framing,
    framing_unit,
    generator,
    state_unit,
    total,
)
from quiverflow.nearring.evaluation import Matrices, Module
from quiverflow.nearring.modules import ActivationModule
from quiverflow.nearring.nodes import Space

__all__ = [
    "Activation",
    "ActivationModule",
    "Element",
    "Matrices",
    "Module",
    "Space",
    "activation",
    "as_activation",
    "derivative",
    "framing",
    "framing_unit",
    "generator",
    "state_unit",
    "total",
]
