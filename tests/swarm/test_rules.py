"""What is particular to each swarm."""

import numpy as np
import pytest

from shoal.swarm import AFSA, EOA, PSO


def test_pso_zeroes_the_velocity_of_a_coordinate_that_hits_a_bound():
    swarm = PSO(2, population=2, seed=0, cognitive=0, social=0, inertia=1, final_inertia=1, max_speed=1)
    swarm.tell(swarm.ask(), [1, 2])
    swarm.positions[0], swarm.velocities[0] = [0.9, 0.5], [0.3, 0.1]
    np.testing.assert_allclose(swarm.ask().points[0], [1.0, 0.6])
    np.testing.assert_allclose(swarm.velocities[0], [0.0, 0.1])


@pytest.mark.parametrize("direction", ["random", "velocity"])
def test_eoa_steps_towards_the_better_antenna(direction):
    swarm = EOA(3, population=30, seed=0, blend=0, step=0.01, direction=direction)
    start = swarm.ask()
    for proposal in (start, None):
        proposal = proposal or swarm.ask()
        swarm.tell(proposal, proposal.points.sum(axis=1))
    assert (swarm.ask().points.sum(axis=1) < start.points.sum(axis=1)).all()


def test_eoa_keeps_a_probe_that_beats_the_best_and_shrinks_its_step():
    swarm = EOA(2, population=2, seed=0, shrink=0.5)
    first_step = swarm.step
    swarm.tell(swarm.ask(), [5, 5])
    probes = swarm.ask()
    swarm.tell(probes, [9, 9, 1, 9])
    np.testing.assert_array_equal(swarm.best_point, probes.points[2])
    np.testing.assert_array_equal(swarm.own_best_points[0], probes.points[2])
    assert swarm.step == pytest.approx(first_step / 2)


def test_eoa_without_antennae_makes_no_probes():
    swarm = EOA(2, population=5, antennae=False)
    assert [len(swarm.ask()) for _ in range(3)] == [5, 5, 5]


def school(places, values, **constants):
    swarm = AFSA(1, population=len(places), seed=0, visual=0.3, step=0.1, tries=0, horizon=10**9, **constants)
    first = swarm.ask()
    swarm.positions[:, 0] = places
    swarm.tell(first, values)
    return swarm


def next_positions(swarm, food):
    while (proposal := swarm.ask()).tickets[0] >= swarm.population:
        swarm.tell(proposal, food(proposal.points[:, 0]))
    return proposal.points[:, 0]


def test_a_fish_follows_its_best_neighbour_unless_their_centre_is_better():
    places, values = [0.5, 0.3, 0.6, 0.78, 0.0], [5, 1, 9, 9, 9]
    assert next_positions(school(places, values), lambda x: x * 0 + 9)[0] < 0.5
    assert next_positions(school(places, values), lambda x: x * 0)[0] > 0.5


def test_crowded_fish_neither_swarm_nor_follow():
    places, values = [0.5, 0.51, 0.52, 0.53], [4, 3, 2, 1]
    assert (school(places, values, crowding=0.9).ask().tickets >= 4).all()  # they look at their centres
    assert (school(places, values, crowding=0.6).ask().tickets < 4).all()


def test_a_preying_fish_stops_looking_once_it_finds_better():
    swarm = AFSA(2, population=3, seed=0, visual=1e-3, tries=4)
    swarm.tell(swarm.ask(), [5, 5, 5])
    swarm.tell(swarm.ask(), [9, 1, 9])
    assert (swarm.ask().tickets % 3).tolist() == [0, 2]


@pytest.mark.parametrize("survival", [True, False])
def test_only_with_survival_is_the_hungriest_fish_reborn(survival):
    places = np.array([0.1, 0.12, 0.14, 0.99])
    moved = next_positions(school(places, [1, 2, 3, 4], survival=survival, grace=0), lambda x: x * 0 + 9)
    assert (np.abs(moved - places) > 0.03).tolist() == [False, False, False, survival]
