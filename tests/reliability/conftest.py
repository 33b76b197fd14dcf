import pytest

from tests.reliability.operations import build_store, small_batches


@pytest.fixture(scope="module")
def stand_ins():
    with small_batches():
        yield


@pytest.fixture(scope="module")
def template(tmp_path_factory, stand_ins):
    return build_store(tmp_path_factory.mktemp("stores") / "template")
