"""Assignment flows with learned weights, as PyTorch modules."""

from quiverflow.nn.heads.base import FlowHead
from quiverflow.nn.heads.modules import AssignmentFlow, MatrixFlow

__all__ = ["AssignmentFlow", "FlowHead", "MatrixFlow"]
