"""Runs of an automaton as Qiskit circuits."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from quiverflow.automata.unitaries import complete_unitary
from quiverflow.checks import Array, require


def circuit(
    initial: Array, steps: Sequence[tuple[Hashable, Array]], halts: Array, accepting: list[int], measure: bool
) -> Any:
    """Prepare `initial` and apply each step, so that measuring the state at the end gives the verdict.

    A step of a measure-many automaton moves only the states that do not halt, and notes on a spare qubit which kind it
    met. Resetting that qubit is the measurement. So the circuit needs no classical control, which few backends have.
    """
    qiskit = require("qiskit", extra="qiskit")
    gate = require("qiskit.circuit.library", extra="qiskit").UnitaryGate
    qubits = max(1, (len(initial) - 1).bit_length())
    state, flag = qiskit.QuantumRegister(qubits, "state"), qiskit.QuantumRegister(1, "halted")
    result = qiskit.QuantumCircuit(state, *[flag] * bool(halts.any()), metadata={"accepting": accepting})

    def padded(matrix: Array) -> Array:
        whole = np.eye(2**qubits, dtype=complex)
        whole[: len(matrix), : len(matrix)] = matrix
        return whole

    result.append(gate(padded(complete_unitary({0: initial})), label="initial"), state)
    halted = np.pad(halts, (0, 2**qubits - len(halts)))
    gates: dict[tuple[Hashable, int], Any] = {}
    for place, (label, matrix) in enumerate(steps):
        if not halts.any() or place == 0:
            result.append(gate(padded(matrix), label=str(label), check_input=False), state)
            continue
        if (key := (label, id(matrix))) not in gates:
            whole = padded(matrix)
            step = np.block([[whole * ~halted, whole * halted], [np.diag(halted), np.diag(~halted)]])
            gates[key] = gate(step, label=str(label))
        result.append(gates[key], [*state, *flag])
        result.reset(flag)
    if measure:
        outcome = qiskit.ClassicalRegister(qubits, "outcome")
        result.add_register(outcome)
        result.measure(state, outcome)
    return result
