import pytest

from tests.support.stores import KINDS, new_url


@pytest.fixture(params=KINDS)
def url(request, tmp_path):
    return new_url(request.param, tmp_path)
