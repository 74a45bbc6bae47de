import pytest

from hama_dask import errors

KINDS = [
    kind for kind in vars(errors).values() if getattr(kind, "__module__", "") == errors.__name__
]


@pytest.mark.parametrize("kind", [kind for kind in KINDS if isinstance(kind, type)])
def test_an_error_keeps_its_type_on_the_way_back_from_a_worker(cluster, kind):
    def fail():
        raise kind("the cause")

    with pytest.raises(kind, match=r"^the cause") as caught:
        cluster.submit(fail, pure=False).result()
    assert isinstance(caught.value, errors.HamaError)
