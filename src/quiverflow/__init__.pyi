from . import automata as automata
from . import encodings as encodings
from . import flows as flows
from . import geometry as geometry
from . import graphs as graphs
from . import nearring as nearring
from . import nn as nn
from . import plot as plot
from . import quivers as quivers
from . import tasks as tasks
from .flows import flow as flow
from .graphs import Graph as Graph
from .graphs import grid_graph as grid_graph
from .graphs import knn_graph as knn_graph
from .nn import QuiverClassifier as QuiverClassifier
from .nn import QuiverRegressor as QuiverRegressor
from .tasks import principal_axes as principal_axes
from .tasks import refine_labels as refine_labels
from .tasks import segment as segment
from .tasks import smooth_angles as smooth_angles
from .tasks import smooth_axes as smooth_axes
from .tasks import smooth_directions as smooth_directions
from .tasks import smooth_patches as smooth_patches

__version__: str
