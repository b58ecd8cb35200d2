import daqp
import numpy as np
import pytest
import torch
from scipy.optimize import minimize

from handrail.methods.qp import Status, solve


def outside(rows, bounds, relax):
    """DAQP's answer, or None if it finds the rows contradictory."""
    matrix = np.hstack([rows, relax * np.eye(len(rows))]) if relax else rows
    size = matrix.shape[1]
    answer, _, flag, _ = daqp.solve(np.eye(size), np.zeros(size), -matrix, -bounds, primal_tol=1e-11)
    return answer[: rows.shape[1]] if flag > 0 else None


@pytest.mark.parametrize("relax", [0.0, 0.3, 100.0])
@pytest.mark.parametrize(
    ("count", "dimension"), [(1, 2), (2, 1), (2, 2), (2, 3), (3, 2), (5, 2), (8, 7), (12, 7), (60, 3), (70, 40)]
)
def test_agrees_with_an_outside_solver(count, dimension, relax, monkeypatch):
    random = np.random.default_rng(count * dimension)
    rows = random.normal(size=(120, count, dimension)) * 10 ** random.uniform(-1, 1, (120, count, 1))
    inside = random.normal(size=(120, dimension, 1))
    bounds = (rows @ inside)[..., 0] - random.exponential(size=(120, count))
    bounds[::4] = random.normal(size=(30, count))
    tensors = torch.from_numpy(rows), torch.from_numpy(bounds)
    solutions = [solve(*tensors, relax), solve.__wrapped__(*tensors, relax)]  # in numpy, and in torch as on a GPU
    monkeypatch.setattr("handrail.methods.qp.recording", lambda: True)
    solutions += [solve.__wrapped__(*tensors, relax)] if count <= 12 else []
    for solution in solutions:
        for a, b, u, status in zip(rows, bounds, *solution, strict=True):
            expected = outside(a, b, relax)
            assert status == (Status.CONTRADICTORY if expected is None else Status.SOLVED)
            assert u.isfinite().all()
            if expected is not None:
                np.testing.assert_allclose(u, expected, atol=1e-6, rtol=1e-7)


@pytest.mark.parametrize(
    ("rows", "bounds", "answer", "status"),
    [
        ([[0, 0], [1, 0]], [1, 2], [2, 0], Status.ZERO_ROW),
        ([[0, 0], [1, 0]], [-1, 2], [2, 0], Status.SOLVED),
        ([[0, 0], [0, 0]], [0, 1], [0, 0], Status.ZERO_ROW),
        ([[1, 1], [2, 2]], [2, 8], [2, 2], Status.SOLVED),
        ([[1, 0], [1, 0], [1, 0]], [1, 1, 1], [1, 0], Status.SOLVED),
        ([[1, 0], [-1, 0]], [1, -1], [1, 0], Status.SOLVED),
        ([[1, 0], [-5, 0]], [3, -5], [2, 0], Status.CONTRADICTORY),
        ([[1, 0], [-1, 0], [0, 1]], [1, 1, 2], [0, 2], Status.CONTRADICTORY),
        ([[1], [-1], [1], [-1]], [2, 1, 0, 1], [0], Status.CONTRADICTORY),
        ([[np.nan, 0], [0, 1]], [1, 2], [0, 2], Status.NOT_FINITE),
        ([[1, 0], [0, 1]], [np.nan, 2], [0, 2], Status.NOT_FINITE),
    ],
)
def test_zero_parallel_and_contradictory_rows(rows, bounds, answer, status):
    solution = solve(torch.tensor([rows]).double(), torch.tensor([bounds]).double())
    assert solution.status.item() == status
    np.testing.assert_allclose(solution.u[0], answer, atol=1e-5)


def test_a_recorded_solve_says_when_its_rounds_run_out(monkeypatch):
    monkeypatch.setattr("handrail.methods.qp.recording", lambda: True)
    solution = solve(torch.eye(40).expand(2, -1, -1), torch.stack([torch.ones(40), torch.arange(40.0) - 30]))
    assert solution.status.tolist() == [Status.UNFINISHED, Status.SOLVED]
    assert solution.u[1].tolist() == pytest.approx([0] * 31 + [*range(1, 10)])


@pytest.mark.parametrize("seed", range(3))
def test_contradictory_rows_get_the_least_squared_distances(seed):
    random = np.random.default_rng(seed)
    rows, bounds = random.normal(size=(40, 3)), random.normal(0, 1, 40)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    expected = minimize(lambda u: np.square((bounds - rows @ u).clip(0)).sum(), np.zeros(3), tol=1e-12).x
    assert solve(rows, bounds) == (pytest.approx(expected, abs=1e-5), Status.CONTRADICTORY)


def test_no_rows_and_batch_axes():
    assert not solve(torch.zeros(3, 4, 0, 2), torch.zeros(3, 4, 0)).u.any()
    assert solve(torch.ones(3, 4, 1, 2), torch.ones(3, 4, 1)).u.eq(0.5).all()
