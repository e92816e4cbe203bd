import pytest
from qiskit.providers.basic_provider import BasicSimulator
from qiskit.quantum_info import DensityMatrix

from quiverflow.automata import a_star_b_star


@pytest.mark.parametrize(("size", "markers"), [(2, True), (3, False), (5, True)])
@pytest.mark.parametrize("word", ["", "abbab"])
def test_qiskit_computes_the_same_probability(kind, size, markers, word, random_machine):
    machine = random_machine(kind, size, markers=markers)
    circuit = machine.to_qiskit(word, measure=False)
    outcomes = DensityMatrix(circuit).probabilities(range(circuit.qregs[0].size))
    assert outcomes[circuit.metadata["accepting"]].sum() == pytest.approx(machine.probability(word))


def test_qiskit_samples_the_same_verdicts():
    circuit = a_star_b_star().to_qiskit("aba")
    counts = BasicSimulator().run(circuit, shots=500, seed_simulator=0).result().get_counts()
    accepted = sum(count for bits, count in counts.items() if int(bits, 2) in circuit.metadata["accepting"])
    assert accepted / 500 == pytest.approx(0.318, abs=0.06)
