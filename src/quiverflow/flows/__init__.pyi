from .result import FlowResult as FlowResult
from .run import ConvergenceWarning as ConvergenceWarning
from .run import flow as flow
