import gc

import pytest
from hypothesis import HealthCheck, settings

from tests.stand_in.server import Server
from tests.stand_in.simulation import World

settings.register_profile(
    'seeded', derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile('seeded')


def pytest_collection_finish():
    """Spares the collector from walking through all the tests and libraries again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture
def world():
    return World()


@pytest.fixture
async def server():
    async with Server() as running:
        yield running
