import numpy as np
import pytest
import torch

from handrail.models.data import Demonstrations, Windows
from handrail.tasks.maze.recipe import KERB, OFF_ROAD, OffRoad, _like_plans


def rows_at(x, y):
    """A row in the model's units, at a place of a map of 4 by 2 m."""
    return torch.tensor([[[0, 0, x / 2 - 1, y - 1, 0, 0]]], dtype=torch.float32)


@pytest.fixture(scope="module")
def ring():
    places = np.random.default_rng(0).uniform(0, [4, 2], (200_000, 2))
    return OffRoad(places[np.linalg.norm(places - [3, 1], axis=1) > 0.6], [160, 80])


@pytest.mark.parametrize("place", [(0.5, 0.5), (1, 1), (2.3, 1), (3, 1.7), (3.9, 0.1)])
def test_an_estimate_where_demonstrations_go_costs_nothing(ring, place):
    assert ring(rows_at(*place), rows_at(1, 1)) == 0


@pytest.mark.parametrize("depth", [0.2, 0.4])
def test_an_estimate_in_a_hole_costs_by_its_depth_and_is_pushed_out(ring, depth):
    estimate = rows_at(3, 1.6 - depth).requires_grad_()
    cost = ring(estimate, rows_at(1, 1))
    assert cost.item() == pytest.approx(OFF_ROAD * depth * (depth + KERB), rel=0.2)
    cost.backward()
    assert estimate.grad[0, 0, 3] < -3 * abs(estimate.grad[0, 0, 2])
    assert ring(estimate, estimate) == 0, "the truth is never penalised"


def test_windows_from_rest_to_rest_are_drawn_most_and_idle_ones_never():
    rows = np.zeros((300, 6), np.float32)
    rows[101:119, 4] = rows[200:, 4] = 1
    windows = Windows(Demonstrations(rows, np.array([300]), 2), 20, 1)
    counts = np.bincount(_like_plans(windows), minlength=300)
    assert counts.argmax() == 100
    assert counts[:80].sum() == counts[120:180].sum() == 0 < counts[200:].sum()
