"""What every swarm promises."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shoal import ShoalError
from shoal.swarm.base import swarm_names

pytestmark = pytest.mark.parametrize("kind", swarm_names().values(), ids=swarm_names())


def bowl(points):
    return ((points - 0.3) ** 2).sum(axis=1)


def advance(swarm, rounds, limit=None):
    asked = []
    for _ in range(rounds):
        proposal = swarm.ask(limit)
        asked.append(proposal.points.copy())
        swarm.tell(proposal, bowl(proposal.points))
    return np.vstack(asked)


def test_finds_the_bottom_of_a_bowl(kind):
    swarm = kind(5, seed=0, horizon=6000)
    while swarm.told < 6000:
        advance(swarm, 1)
    assert swarm.best_value < 1e-6


@given(seed=st.integers(0, 99), dimensions=st.integers(1, 6), population=st.integers(2, 9), data=st.data())
def test_takes_any_results_in_any_order(kind, seed, dimensions, population, data):
    swarm = kind(dimensions, population=population, seed=seed, horizon=50)
    out, told = [], []
    for _ in range(12):
        limit = data.draw(st.integers(1, 12))
        proposal = swarm.ask(limit)
        assert 1 <= len(proposal) <= limit
        assert ((proposal.points >= 0) & (proposal.points <= 1)).all()
        out += [proposal[index] for index in range(len(proposal))]
        for _ in range(data.draw(st.integers(0, len(out)))):
            told.append(data.draw(st.floats()))
            swarm.tell(out.pop(data.draw(st.integers(0, len(out) - 1))), told[-1])
    assert swarm.told == len(told)
    assert swarm.best_value == min(filter(np.isfinite, told), default=np.inf)


def test_still_converges_when_results_come_late_and_reversed(kind):
    swarm = kind(3, seed=1, horizon=6000)
    while swarm.told < 6000:
        for proposal in reversed([swarm.ask(3) for _ in range(3)]):
            swarm.tell(proposal, bowl(proposal.points))
    assert swarm.best_value < 1e-4


@given(seed=st.integers(0, 99), rounds=st.integers(1, 30), limit=st.integers(1, 9))
def test_goes_on_exactly_from_a_saved_state(kind, seed, rounds, limit):
    swarm = kind(3, population=6, seed=seed, horizon=300)
    advance(swarm, rounds, limit)
    twin = kind.restore(json.loads(json.dumps(swarm.state())))
    np.testing.assert_array_equal(advance(twin, 20, limit), advance(swarm, 20, limit))


def test_schedules_follow_what_was_told_and_not_what_was_asked(kind):
    swarm = kind(2, population=4, seed=0, horizon=8)
    proposals = [swarm.ask() for _ in range(10)]
    assert swarm.progress == 0
    swarm.tell(proposals[0], bowl(proposals[0].points))
    assert swarm.progress == 0.5


def test_a_proposal_is_not_changed_by_later_moves(kind):
    swarm = kind(2, seed=0)
    first = swarm.ask()
    points = first.points.copy()
    advance(swarm, 10)
    np.testing.assert_array_equal(first.points, points)


def test_moves_lean_towards_better_ground_and_cost_no_evaluation(kind):
    swarm = kind(2, population=3, seed=0)
    for member, place in enumerate([0.8, 0.4, 0.9]):
        point = np.full(2, place)
        swarm.place(member, point, bowl(point[None])[0])
    moves = swarm.moves(0, 200, bowl)
    assert moves.shape == (200, 2)
    assert bowl(moves).mean() < bowl(np.full((1, 2), 0.8))[0]
    assert swarm.told == 3


def test_refuses_the_wrong_number_of_results(kind):
    swarm = kind(2, population=4)
    with pytest.raises(ShoalError, match="Expected 4 values"):
        swarm.tell(swarm.ask(), [1.0, 2.0])
