"""No row is lost, doubled, reordered or overcharged, whatever happens to any request."""

import random

import pytest

from tests.helpers import DEPTH
from tests.simulation import provenance_scenarios, scenarios
from tests.simulation.schedules import play_many_faults, play_one_fault, single_faults

SCENARIOS = [*scenarios.SCENARIOS, *provenance_scenarios.SCENARIOS]
SEEDS = 12 * DEPTH
SCHEDULES_FOR_A_SEED = 7


@pytest.mark.parametrize('scenario', SCENARIOS)
def test_a_fault_at_each_request_in_turn(scenario):
    schedules = list(single_faults(scenario))
    assert len(schedules) > 100
    for at, fault in schedules[:: 1 + len(schedules) // (SCHEDULES_FOR_A_SEED * SEEDS)]:
        play_one_fault(scenario, at, fault)


@pytest.mark.parametrize('scenario', SCENARIOS)
def test_many_faults_in_one_run(scenario):
    for seed in range(SEEDS):
        play_many_faults(scenario, seed)


@pytest.mark.parametrize('scenario', scenarios.ON_NODE)
def test_faults_around_functions(scenario):
    """Starting Node takes real time, so this plays a sample."""
    for at, fault in random.Random(0).sample(list(single_faults(scenario)), SEEDS // 2):
        play_one_fault(scenario, at, fault)
    for seed in range(SEEDS // 6):
        play_many_faults(scenario, seed)
