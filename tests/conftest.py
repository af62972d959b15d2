import pytest
from hypothesis import HealthCheck, settings

from tests.stand_in.server import Server
from tests.stand_in.simulation import World

settings.register_profile(
    'seeded', derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile('seeded')


@pytest.fixture
def world():
    return World()


@pytest.fixture
async def server():
    async with Server() as running:
        yield running
