import numpy as np
import pytest

import hama_dask as hd

h5py = pytest.importorskip("h5py")
NAN = np.nan


def read(path, values, records=2, **attributes):
    with h5py.File(path, "w") as file:
        variable = file.create_dataset("v", data=values, maxshape=(None, 2))
        variable.attrs.update(attributes)
        file["other"], file["t"], file["x"] = np.zeros(records), [0.0], [0.0, 1]
        for axis, name in enumerate("tx"):
            file[name].make_scale(name)
            variable.dims[axis].attach_scale(file[name])
        file["other"].dims[0].attach_scale(file["t"])
    return hd.read(path).compute()


@pytest.mark.parametrize(
    ("values", "attributes", "expected"),
    [
        (np.float32([[1, 2], [9.969209968386869e36, 4]]), {}, [[1, 2], [NAN, 4]]),
        (np.int16([[1, 2], [-32767, 4]]), {}, [[1, 2], [NAN, 4]]),
        (np.int16([[1, 2], [-32767, 4]]), {"_FillValue": 1}, [[NAN, 2], [-32767, 4]]),
        (np.uint8([[1, 2], [255, 4]]), {}, [[1, 2], [255, 4]]),
        (
            np.int16([[2, -4], [99, 8]]),
            {"scale_factor": 0.5, "valid_range": [0, 9]},
            [[1, NAN], [NAN, 4]],
        ),
        (
            np.int16([[2, 4], [99, 8]]),
            {"scale_factor": 0.5, "valid_max": 50.5},
            [[1, 2], [49.5, 4]],
        ),
        (np.float64([[1, 2], [-3, 4]]), {"valid_min": 0}, [[1, 2], [NAN, 4]]),
        (np.int16([[1, 2]]), {}, [[1, 2], [NAN, NAN]]),
    ],
)
def test_missing_cells(tmp_path, values, attributes, expected):
    np.testing.assert_array_equal(read(tmp_path / "a.nc", values, **attributes), expected)


def test_whole_integers_stay_integers(tmp_path):
    values = np.array([[2**60 + 1, 2], [3, 4]])
    np.testing.assert_array_equal(read(tmp_path / "a.nc", values), values, strict=True)


@pytest.mark.parametrize(
    ("shapes", "outcome"),
    [
        ({"sst": (4, 3, 5)}, "sst has the shape"),
        ({"sst": (4, 3, 5), "land": (3, 5)}, "the keys are land, sst"),
        ({"sst": (4,)}, "no matrix"),
        ({"sst": (4, 3)}, None),
    ],
)
def test_a_grid_is_not_taken_for_the_data(tmp_path, shapes, outcome):
    with h5py.File(path := tmp_path / "a.nc", "w") as file:
        for name, shape in (shapes | {"time": 4, "time_bnds": (4, 2), "X": (3, 5)}).items():
            file[name] = np.ones(shape)
        file["time"].attrs["bounds"], file["sst"].attrs["coordinates"] = "time_bnds", "X time"
    assert hd.read(path, "time_bnds").shape == (4, 2)
    if outcome is None:
        assert hd.read(path).shape == (4, 3)
    else:
        with pytest.raises(hd.FormatError, match=outcome):
            hd.read(path)
