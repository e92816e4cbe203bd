from .estimators import QuiverClassifier as QuiverClassifier
from .estimators import QuiverRegressor as QuiverRegressor
from .network import QuiverNetwork as QuiverNetwork
from .optimizer import KahlerSGD as KahlerSGD
