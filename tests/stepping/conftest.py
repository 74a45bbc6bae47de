import pytest

from tests.stepping.layouts import PEERS, runner


@pytest.fixture(params=PEERS)
def run(request):
    with runner(request, request.param) as run:
        yield run


@pytest.fixture(params=["crew", "rows", "cluster"])
def run_on_several(request):
    with runner(request, request.param) as run:
        yield run
