"""Quantum finite automata, and the measuring machines of Jeffreys and Lau."""

from quiverflow.automata.automaton import Automaton, Trace
from quiverflow.automata.builders import a_star_b_star, mod_p, permutation_automaton
from quiverflow.automata.comparison import Margin
from quiverflow.automata.kinds import MeasureMany, MeasureOnce, from_json, mixture
from quiverflow.automata.machines import Machine
from quiverflow.automata.measurement import Distribution
from quiverflow.automata.unitaries import complete_unitary
from quiverflow.automata.words import Repeat, WordError, repeat

__all__ = [
    "Automaton",
    "Distribution",
    "Machine",
    "Margin",
    "MeasureMany",
    "MeasureOnce",
    "Repeat",
    "Trace",
    "WordError",
    "a_star_b_star",
    "complete_unitary",
    "from_json",
    "mixture",
    "mod_p",
    "permutation_automaton",
    "repeat",
]
