import anndata
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.decomposition import PCA

import hama_dask as hd
from hama_dask.cli import main
from tests.support import random_sparse


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(main, line.split(), catch_exceptions=False)


def test_pca_and_svds(run, rng):
    adata = anndata.AnnData(random_sparse(rng, (40, 6), 0.5), var=pd.DataFrame(index=[*"abcdef"]))
    adata.write_h5ad("a.h5ad")
    x = adata.X.toarray()
    exact = PCA(2).fit(x)
    result = run("pca a.h5ad -k 2 -o a.h5ad --out-key obsm/X_pca --components c.zarr")
    assert f"{exact.explained_variance_[1]:.6e}" in result.output
    np.testing.assert_allclose(anndata.read_h5ad("a.h5ad").obsm["X_pca"], exact.transform(x))
    np.testing.assert_allclose(hd.read("c.zarr")[:, "c"], exact.components_[:, 2])
    assert run("svds a.h5ad -k 6 -o u.zarr --values s.npy --vt vt.npy").exit_code == 0
    U = hd.read("u.zarr")
    np.testing.assert_allclose(U.compute() * np.load("s.npy") @ np.load("vt.npy"), x, atol=1e-12)
    assert U.row_labels.tolist() == adata.obs_names.tolist()
    refused = run("pca a.h5ad -k 2 -o new.npy --components c.zarr")
    assert refused.exit_code == 1 and "variance" not in refused.output


@pytest.mark.parametrize(
    ("connection", "expected"), [("weak", [0, 1, 1, 1]), ("strong", [0, 1, 1, 2])]
)
def test_components(run, tmp_path, connection, expected):
    (tmp_path / "g.csv").write_text("source,target\na,b\nb,a\nb,c\n=z,=z\n")
    result = run(f"components g.csv --connection {connection} --top 1 -o c.csv")
    assert f"component 1: size {expected.count(1)}, first vertex a" in result.output
    table = pd.read_csv("c.csv")
    assert (table.vertex.tolist(), table.component.tolist()) == (["'=z", *"abc"], expected)
