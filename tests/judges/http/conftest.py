import pytest

from tests.judges.http.cases import BACKENDS, KEY, WORKLOAD, make
from tests.standins import StandIn


@pytest.fixture
def server():
    with StandIn() as server:
        yield server


@pytest.fixture(params=BACKENDS)
def name(request):
    return request.param


@pytest.fixture
def notes():
    return []


@pytest.fixture
def connect(server, notes, monkeypatch):
    """Start a backend against the stand-in, with `KEY` unless the settings say otherwise."""
    monkeypatch.setenv("TEST_KEY", KEY)
    started = []

    def connect(name, model=None, **settings):
        defaults = {"base_url": server.url_for(name), "api_key_env": "TEST_KEY"}
        started.append(make(name, model, **defaults | settings))
        started[-1].start(WORKLOAD, notes.append)
        return started[-1]

    yield connect
    for backend in started:
        backend.close()


@pytest.fixture
def backend(connect, name):
    return connect(name)
