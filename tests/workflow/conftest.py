import pytest
from campaigns import shared_server


@pytest.fixture(scope="session")
def new_launchpad(tmp_path_factory):
    with shared_server(tmp_path_factory) as factory:
        yield factory


@pytest.fixture
def launchpad(new_launchpad):
    """The file of an empty LaunchPad on a real MongoDB."""
    return new_launchpad()
