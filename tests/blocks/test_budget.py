import gc

import dask
import numpy as np
import pytest
from distributed.system import MEMORY_LIMIT

import hama_dask as hd
from hama_dask.blocks.budget import budget, holding_room, require


def test_the_default_is_a_share_of_the_limit(anywhere):
    workers = anywhere.scheduler_info()["workers"].values() if anywhere else ()
    assert 0 < budget() <= min([MEMORY_LIMIT, *(w["memory_limit"] for w in workers)]) / 2


@pytest.mark.parametrize("setting", ["500MB", "0.5 GB", 5e8, 500_000_000])
def test_sizes(setting):
    with dask.config.set({"hama.memory": setting}):
        assert budget() == 500_000_000


@pytest.mark.parametrize("setting", ["lots", "-1GB", 0, 0.5, "", [1], float("nan")])
def test_other_settings_are_refused(setting):
    with dask.config.set({"hama.memory": setting}), pytest.raises(hd.InputError, match="4GB"):
        budget()


def test_what_cannot_all_be_held_holds_nothing(anywhere):
    gc.collect()
    with dask.config.set({"hama.memory": "100TB"}):  # The arrays of other tests hardly count.
        room = holding_room()
        assert room == pytest.approx(60e12, rel=1e-4) and holding_room(50e12) == room
        assert holding_room(100e12) == (room if anywhere else 0)


def test_a_copied_operand_counts_for_as_long_as_it_lives():
    gc.collect()
    with dask.config.set({"hama.memory": "100TB"}):
        room, product = holding_room(), hd.eye(1000) @ np.ones(1000)
        assert holding_room() == room - 8000
        del product
        gc.collect()
        assert holding_room() == room


def test_a_refusal_gives_the_need_and_the_limit():
    with pytest.raises(hd.BudgetError, match=r"sorting needs 2.00 GiB.*1.00 GiB"):
        require(2 << 30, 1 << 30, "sorting")
