"""Plays a scenario under a schedule of faults, resurrecting the run until it has succeeded."""

import random

from tests.stand_in.simulation import LATE_BY_SECS, Fault, World

_ON_A_READ = [Fault.KILL_BEFORE, Fault.ERROR_BEFORE, Fault.MIGRATE]
"""A read has no effect, so the other faults would only repeat these."""


def play(scenario_type, fault_for, seed=0):
    """`fault_for(number, request)` gives a fault or None. Gives the requests that were made."""
    random.seed(seed)
    world = World(seed)
    scenario, requests, faults = scenario_type(world), [], set()

    def intercept(request):
        requests.append(request)
        scenario.on_request(request)
        faults.add(fault := fault_for(len(requests), request))
        return fault

    world.intercept, world.after_each_effect = intercept, scenario.check_at_any_moment
    for _ in range(60):
        if scenario.run.start().outcome == 'SUCCEEDED':
            break
        expected = (None, 'CHECKPOINTED', 'FEE_LIMIT')
        assert scenario.run.outcome in expected or Fault.REFUSE in faults, scenario.run.summary
        scenario.on_stop()
    else:
        raise AssertionError(f'The run never succeeded: {scenario.run.summary}')
    made = list(requests)
    world.intercept = scenario.on_request
    world.wait(LATE_BY_SECS)
    world.forget_charge_keys()
    assert scenario.run.start().outcome == 'SUCCEEDED', scenario.run.summary  # a resurrection, which changes nothing
    scenario.check_at_the_end()
    return made


def single_faults(scenario_type):
    """A fault at each request of a clean run in turn, as (request number, fault)."""
    for number, request in enumerate(play(scenario_type, lambda *_: None), 1):
        for fault in _ON_A_READ if request.method == 'GET' else Fault:
            if fault is not Fault.LAND_IN_PART or request.is_append:
                yield number, fault


def play_one_fault(scenario_type, at, fault):
    try:
        play(scenario_type, lambda number, _: fault if number == at else None, seed=at)
    except AssertionError as error:
        error.add_note(f'{scenario_type.__name__}: {fault} at request {at}')
        raise


def play_many_faults(scenario_type, seed):
    """Up to eight faults, most of them on writes, and so also in the recovery from earlier ones."""
    rng = random.Random(seed)
    waiting = [rng.choice(list(Fault)) for _ in range(rng.randint(2, 8))]

    def fault_for(_, request):
        strikes = waiting and rng.random() < (0.04 if request.method == 'GET' else 0.2)
        return waiting.pop() if strikes else None

    try:
        play(scenario_type, fault_for, seed)
    except AssertionError as error:
        error.add_note(f'{scenario_type.__name__}: seed {seed}')
        raise
