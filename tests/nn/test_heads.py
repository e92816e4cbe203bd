import copy
import pickle
import runpy
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
import torch
from torch.autograd import gradcheck
from torch.func import functional_call
from torch.nn import functional
from torch.testing import assert_close

import quiverflow as qf
from quiverflow.nn import AssignmentFlow, MatrixFlow
from quiverflow.nn.heads import FlowHead

SHAPE = (9, 11)
VARIANTS = [{}, {"weights": "stencil"}, {"per_step": True, "steps": 3}, {"guide_channels": 3, "radius": 2}]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def trained(head):
    """A head with every parameter away from its start."""
    with torch.no_grad():
        for parameter in head.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    return head


def batch(channels=3, shape=SHAPE, dtype=torch.float32):
    return torch.randn(2, channels, *shape, dtype=dtype)


def hermitian(size, dtype=torch.float32):
    matrices = torch.randn(2, *SHAPE, size, size, dtype=dtype)
    return matrices + matrices.mH


def stripes():
    """The labels of stripes that are 2 and 14 pixels wide, and noisy logits for them."""
    labels = (torch.arange(48) % 16 < 2).long().expand(2, 48, 48)
    return labels, 2 * functional.one_hot(labels, 3).movedim(-1, 1) + batch(3, (48, 48))


class TestUntrained:
    @pytest.mark.parametrize("options", VARIANTS[:3], ids=str)
    def test_it_is_the_papers_flow_with_uniform_weights(self, options):
        head, logits = AssignmentFlow(3, time=6, cost_scale=2, **options), batch()
        costs, graph = -2 * logits[1].movedim(0, -1), qf.grid_graph(SHAPE)
        expected = qf.flow(costs, graph, time=6, method="euler", step=6 / head.steps).state
        np.testing.assert_allclose(head(logits)[1].exp().movedim(0, -1).detach(), expected, atol=1e-5)

    def test_it_removes_noise_and_a_guide_saves_thin_stripes(self):
        labels, logits = stripes()
        head, guide = AssignmentFlow(3), labels[:, None] + 0.05 * batch(1, (48, 48))
        given, plain, guided = (each.argmax(1) != labels for each in (logits, head(logits), head(logits, guide)))
        assert plain.sum() < given.sum()
        assert guided.sum() < given.sum() / 20
        assert guided.sum() < plain.sum() / 5

    def test_a_flat_guide_is_as_good_as_none(self):
        head, logits = AssignmentFlow(3), batch()
        for value in 0, 255:
            assert_close(head(logits, torch.full((2, 1, *SHAPE), value, dtype=torch.uint8)), head(logits))


class TestLaws:
    @pytest.mark.parametrize("options", VARIANTS, ids=str)
    def test_a_guides_unit_and_a_constant_in_the_logits_make_no_difference(self, options):
        head, logits, guide = trained(AssignmentFlow(3, **options)), batch(), batch()
        for factor in 1e-4, 1e4:
            assert_close(head(logits + batch(1), factor * (guide + 3)), head(logits, guide), atol=1e-3, rtol=0)

    def test_members_of_a_batch_are_independent(self):
        head, logits, guide = trained(AssignmentFlow(3)), batch(), batch()
        assert_close(head(logits, guide)[1:], head(logits[1:], guide[1:]))

    def test_one_logit_is_a_foreground_against_zero(self):
        single, pair, logits = trained(AssignmentFlow(1)), AssignmentFlow(2), batch(1)
        pair.load_state_dict(single.state_dict())
        assert_close(single(logits).sigmoid(), pair(torch.cat([0 * logits, logits], 1)).exp()[:, 1:])

    @pytest.mark.parametrize(("size", "dtype"), [(3, torch.float64), (2, torch.complex128)])
    def test_matrices_commute_with_a_change_of_basis_and_ignore_their_trace(self, size, dtype):
        head, matrices = trained(MatrixFlow(size)), hermitian(size, dtype)
        basis = torch.linalg.qr(torch.randn(size, size, dtype=dtype)).Q
        shift = torch.randn(2, *SHAPE, 1, 1) * torch.eye(size)
        assert_close(head(basis @ matrices @ basis.mH + shift), basis @ head(matrices) @ basis.mH)

    def test_a_finer_guide_brings_matrices_up_to_its_grid(self):
        head, guide = trained(MatrixFlow(2)), batch(1, (18, 22), torch.float64)
        matrix, profile = hermitian(2, torch.complex128)[0, 0, 0], batch(1, dtype=torch.float64)
        fine = functional.interpolate(profile, scale_factor=2, mode="bilinear")
        assert_close(*(head(each[:, 0, ..., None, None] * matrix, guide) for each in (profile, fine)))


class TestTraining:
    @pytest.mark.parametrize("options", VARIANTS, ids=str)
    def test_gradients_by_logits_guide_and_every_parameter(self, options):
        head = trained(AssignmentFlow(3, **options)).double()
        names, parameters = zip(*head.named_parameters(), strict=True)
        inputs = [batch(3, shape, torch.float64).requires_grad_() for shape in ((3, 2), (6, 4))]

        def run(logits, guide, *values):
            return functional_call(head, dict(zip(names, values, strict=True)), (logits, guide))

        assert gradcheck(run, (*inputs, *parameters), fast_mode=True)
        assert all(each.any() for each in torch.autograd.grad(head(*inputs)[:, 0].sum(), parameters))

    def test_gradients_by_complex_matrices(self):
        assert gradcheck(trained(MatrixFlow(2)), hermitian(2, torch.complex128).requires_grad_(), fast_mode=True)

    def test_gradients_are_finite_where_everything_is_zero(self):
        head, inputs = trained(AssignmentFlow(3)), [torch.zeros(2, 3, *SHAPE, requires_grad=True) for _ in range(2)]
        gradients = torch.autograd.grad(head(*inputs)[:, 0].sum(), [*inputs, *head.parameters()])
        assert all(each.isfinite().all() for each in gradients)

    def test_every_parameter_has_a_gradient_without_a_guide_as_distributed_training_needs(self):
        head = AssignmentFlow(3)
        head(batch())[:, 0].sum().backward()
        assert all(parameter.grad is not None for parameter in head.parameters())

    def test_training_learns_to_keep_stripes_without_a_guide(self):
        head, (labels, logits) = AssignmentFlow(3), stripes()
        optimizer = torch.optim.Adam(head.parameters(), 0.05)
        for _ in range(30):
            optimizer.zero_grad()
            functional.cross_entropy(head(logits), labels).backward()
            optimizer.step()
        _, unseen = stripes()
        before, after = ((each(unseen).argmax(1) != labels).sum() for each in (AssignmentFlow(3), head))
        assert after < before / 5

    def test_compiled_code_gives_the_same_gradients_at_each_size(self):
        head = trained(AssignmentFlow(3))
        compiled = torch.compile(head, fullgraph=True, backend="aot_eager")
        for shape in (4, 5), (6, 5):
            inputs = batch(3, shape).requires_grad_(), batch(1, (2 * shape[0], 10))
            wanted = inputs[0], *head.parameters()
            assert_close(*(torch.autograd.grad(each(*inputs)[:, 0].sum(), wanted) for each in (compiled, head)))

    def test_autocast_computes_in_single_precision(self):
        head, layer, image = trained(AssignmentFlow(3)), torch.nn.Conv2d(3, 3, 1), batch()
        with torch.autocast("cpu", torch.bfloat16):
            logits = layer(image)
            result = head(logits, image)
        assert_close(result, head(logits.float(), image))
        result[:, 0].sum().backward()
        assert layer.weight.grad.any()

    def test_the_result_has_the_type_and_memory_format_of_the_logits(self):
        head = AssignmentFlow(3)
        assert head(batch()).is_contiguous()
        assert head(batch().to(memory_format=torch.channels_last)).is_contiguous(memory_format=torch.channels_last)
        assert head(batch().double()).dtype == torch.float64
        assert head.bfloat16()(batch().bfloat16()).dtype == torch.bfloat16


class TestTasks:
    @pytest.mark.parametrize("options", VARIANTS, ids=str)
    @pytest.mark.parametrize("factor", [1, 2])
    def test_refine_labels_gives_what_the_head_gives(self, options, factor):
        head, logits = trained(AssignmentFlow(3, **options)), batch()
        guide = torch.randint(256, (2, 3, *(factor * length for length in SHAPE)), dtype=torch.uint8)
        result = qf.refine_labels(logits, kind="logits", guide=guide, channel_axis=1, batch_axis=0, model=head)
        np.testing.assert_allclose(result.probabilities, head(logits, guide).exp().detach(), atol=1e-5)

    @pytest.mark.parametrize("shape", [(20,), (1, 1), (1, 7), (2, 2), (3, 4, 5)], ids=str)
    def test_so_it_does_on_sequences_volumes_and_tiny_grids(self, shape):
        head, logits = trained(AssignmentFlow(3, ndim=len(shape), radius=2)), batch(3, shape)
        result = qf.refine_labels(logits.softmax(1), channel_axis=1, batch_axis=0, spacing=1, model=head)
        np.testing.assert_allclose(result.probabilities, head(logits).exp().detach(), atol=1e-5)

    def test_field_tasks_give_the_direction_of_what_the_head_gives(self):
        head, vectors = trained(MatrixFlow(3, space="ball")), torch.randn(2, *SHAPE, 3)
        expected = functional.normalize(head(vectors), dim=-1).detach()
        np.testing.assert_allclose(qf.smooth_directions(vectors, batch_axis=0, model=head).vectors, expected, atol=1e-4)
        head, vectors = trained(MatrixFlow(3)), vectors.double()
        matrices = vectors[..., None] * vectors[..., None, :]
        expected = torch.linalg.eigh(head(matrices).detach()).eigenvectors[..., -1].numpy()
        for task, given in (qf.smooth_axes, vectors), (qf.principal_axes, matrices):
            np.testing.assert_allclose(abs((task(given, batch_axis=0, model=head).vectors * expected).sum(-1)), 1)

    def test_values_outside_a_mask_have_no_vote(self, rng):
        head, mask = trained(AssignmentFlow(3)), rng.random(SHAPE) < 0.7
        logits, guide = rng.normal(size=(2, *SHAPE, 3))
        results = []
        for filling in np.nan, 50:
            logits[~mask] = guide[~mask] = filling
            results.append(qf.refine_labels(logits, kind="logits", guide=guide, mask=mask, model=head).probabilities)
        np.testing.assert_array_equal(*results)

    def test_a_rectangular_mask_acts_as_a_crop(self, rng):
        head, mask, box = trained(AssignmentFlow(3)), np.zeros(SHAPE, bool), np.s_[2:8, :6]
        (logits, guide), mask[box] = rng.normal(size=(2, *SHAPE, 3)), True
        masked = qf.refine_labels(logits, kind="logits", guide=guide, mask=mask, model=head)
        cropped = qf.refine_labels(logits[box], kind="logits", guide=guide[box], model=head)
        np.testing.assert_allclose(masked.probabilities[box], cropped.probabilities)

    @pytest.mark.parametrize("options", [{"mask": np.indices((4, 5, 6)).sum(0) % 4 > 0}, {"spacing": (1, 1, 4)}])
    def test_weights_sum_to_one_over_the_neighbours_that_are_left(self, options, rng):
        head, graph = trained(AssignmentFlow(3, ndim=3, radius=2)), qf.grid_graph((4, 5, 6), 2, **options)
        [weights] = head.edge_weights(graph, rng.normal(size=(4, 5, 6, 3)), rng.normal(size=(4, 5, 6, 1)))
        sums = graph.with_weights(weights).average(np.ones(graph.shape))
        np.testing.assert_allclose(sums, options.get("mask", 1))

    def test_a_weight_depends_on_inputs_as_far_as_its_reach_and_no_farther(self, rng):
        head, graph = trained(AssignmentFlow(3)), qf.grid_graph((31, 31))
        inputs = rng.normal(size=(2, 31, 31, 3))
        [before] = head.edge_weights(graph, *inputs)
        inputs[:, 15, 15] += (9, 0, -9)
        [after] = head.edge_weights(graph, *inputs)
        changed = np.unravel_index(graph.edges[abs(after - before) > 1e-12, 0], graph.shape)
        assert abs(np.subtract(changed, 15)).max() == head.reach

    def test_tiles_give_what_the_whole_gives(self, rng):
        head, (logits, guide) = trained(AssignmentFlow(3, steps=2)), rng.normal(size=(2, 30, 120, 3))
        whole = qf.refine_labels(logits, kind="logits", guide=guide, model=head)
        with dask.config.set({"quiverflow.tile-bytes": "2MB"}):
            tiled = qf.refine_labels(da.from_array(logits, (30, 24, 3)), kind="logits", guide=guide, model=head)
        assert tiled.probabilities.npartitions > 1
        np.testing.assert_allclose(tiled.probabilities, whole.probabilities, atol=1e-9)

    def test_a_head_that_does_not_suit_the_input_is_refused(self, rng):
        values, options = rng.normal(size=(*SHAPE, 3)), {"kind": "logits"}
        with pytest.raises(ValueError, match="made for 4 class"):
            qf.refine_labels(values, **options, model=AssignmentFlow(4))
        with pytest.raises(ValueError, match="3 axes"):
            qf.refine_labels(values, **options, model=AssignmentFlow(3, ndim=3))
        with pytest.raises(ValueError, match="Pass no graph"):
            qf.refine_labels(values[0], **options, graph=qf.knn_graph(values[0], 3), model=AssignmentFlow(3, ndim=1))
        with pytest.raises(ValueError, match=r"matrices of shape \(2, 2\)"):
            qf.smooth_axes(values, model=MatrixFlow(2))
        with pytest.raises(ValueError, match="simplex"):
            qf.smooth_directions(values, model=AssignmentFlow(3))


class TestFiles:
    @pytest.mark.parametrize("options", VARIANTS, ids=str)
    def test_a_saved_or_copied_head_gives_the_same_result(self, options, tmp_path):
        guide, path = batch(), tmp_path / "head.safetensors"
        for head, scores in (AssignmentFlow(3, **options), batch()), (MatrixFlow(3, **options), hermitian(3)):
            trained(head).save(path)
            for other in type(head).load(path), FlowHead.load(path), pickle.loads(pickle.dumps(copy.deepcopy(head))):
                assert torch.equal(other(scores, guide), head(scores, guide))
                assert all(parameter.requires_grad for parameter in other.parameters())

    def test_a_file_of_the_first_format_keeps_its_meaning(self):
        head = AssignmentFlow.load(Path(__file__).with_name("head_version_1.safetensors"))
        logits, guide = torch.arange(2 * 3 * 99.0).square().sin().reshape(2, 1, 3, *SHAPE)
        assert head(4 * logits, guide)[0, :, 4, 5].tolist() == pytest.approx([-1.39805, -0.98621, -0.96776], abs=1e-4)

    def test_a_mismatched_or_damaged_file_is_refused(self, tmp_path):
        path = tmp_path / "head.safetensors"
        MatrixFlow(3).save(path)
        with pytest.raises(ValueError, match="MatrixFlow, not AssignmentFlow"):
            AssignmentFlow.load(path)
        path.write_bytes(path.read_bytes()[:-9])
        with pytest.raises(ValueError, match="cut short"):
            MatrixFlow.load(path)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: AssignmentFlow(3, weights="learned"), "Choose from"),
        (lambda: AssignmentFlow(3, steps=0), "steps is 0"),
        (lambda: AssignmentFlow(4)(batch()), "4 classes"),
        (lambda: AssignmentFlow(3)(batch(3, (4, 4, 4))), "ndim"),
        (lambda: AssignmentFlow(3)(batch().numpy()), "refine_labels"),
        (lambda: AssignmentFlow(3)(batch(), batch().movedim(1, -1)), "guide has shape"),
        (lambda: AssignmentFlow(3)(batch(), batch()[:1]), "guide has shape"),
        (lambda: AssignmentFlow(3)(batch(), batch(3, (4, 5))), "finer"),
        (lambda: AssignmentFlow(3, guide_channels=2)(batch()), "Pass a guide"),
        (lambda: AssignmentFlow(3, guide_channels=2)(batch(), batch()), "3 channels"),
        (lambda: AssignmentFlow(3)(batch(), batch() * torch.nan), "guide has nan"),
        (lambda: AssignmentFlow(3)(batch().abs() / 0), r"logits has inf at \(0, 0, 0, 0\)"),
        (lambda: MatrixFlow(3)(batch()), "matrices of shape"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize(
    ("command", "last_row"),
    [
        ("learn_segmentation.py --seeds 1", "AssignmentFlow"),
        ("learn_matrix_weights.py", "predicted weights"),
        ("learn_quiver_costs.py --seeds 1", "both together"),
    ],
)
def test_the_examples_run_to_the_end(command, last_row, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [*command.split(), "--steps", "5"])
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / command.split()[0]), run_name="__main__")
    printed = capsys.readouterr().out
    assert last_row in printed
    assert "nan" not in printed
