import os

import pytest
from hypothesis import HealthCheck, settings

# The same examples in every run. `--hypothesis-profile=long` draws fresh ones, and many more.
settings.register_profile(
    "quick", max_examples=40, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=2000, derandomize=False)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    os.environ["TINTYPE_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["TINTYPE_CACHE_PERSISTENT"] = "1"
