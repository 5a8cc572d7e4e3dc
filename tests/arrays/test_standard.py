"""The array API standard: its names and parameters, as `array_api_strict` has them, and libraries that rely on it."""

import inspect

import array_api_strict as strict
import numpy as np
import pytest

import lapilli as lp
from lapilli._arrays.ufuncs import Ufunc
from support import run_script


@pytest.mark.parametrize(("ours", "theirs"), [(lp, strict), (lp.linalg, strict.linalg), (lp.fft, strict.fft)])
def test_every_name_takes_the_standards_keywords(ours, theirs):
    for name in (name for name in theirs.__all__ if "strict" not in name.lower() and name != "__version__"):
        own, model = getattr(ours, name), getattr(theirs, name)
        if inspect.isfunction(model) and not isinstance(own, Ufunc | type) and own is not getattr(np, name, None):
            parameters = inspect.signature(model).parameters.values()
            keywords = {
                each.name: None for each in parameters if each.kind in (each.KEYWORD_ONLY, each.POSITIONAL_OR_KEYWORD)
            }
            inspect.signature(own).bind_partial(**keywords)


def test_arrays_name_their_namespace(device):
    a, info = lp.ones((2, 3, 4), "f4"), lp.__array_namespace_info__()
    assert a.__array_namespace__() is a.sum().__array_namespace__(api_version=lp.__array_api_version__) is lp
    with pytest.raises(ValueError, match="2020"):
        a.__array_namespace__(api_version="2020.10")
    assert a.mT.shape == (2, 4, 3) and a.to_device(device) is a and a.to_device("cpu").device == lp.get_device("cpu")
    assert info.default_device() == device and list(info.dtypes(kind="real floating")) == ["float32", "float64"]
    assert lp.ones((1,) * info.capabilities()["max dimensions"]).size == 1
    with pytest.raises(ValueError, match="axes"):
        lp.ones((1,) * (info.capabilities()["max dimensions"] + 1))
    assert lp.unique_counts(a).counts.tolist() == [24] and lp.isdtype(a.dtype, "real floating")


CLIENTS = """
import scipy.integrate, scipy.signal, scipy.special, scipy.stats, sklearn
from sklearn import decomposition, discriminant_analysis, metrics, preprocessing

sklearn.set_config(array_api_dispatch=True)
table = np.random.default_rng(0).normal(size=(40, 4))
labels = (table[:, 0] > table[:, 1] ** 2).astype(int)
for client in (
    lambda x, y: scipy.stats.zscore(x),
    lambda x, y: scipy.stats.rankdata(x[:, 0]),
    lambda x, y: scipy.special.logsumexp(x, axis=1),
    lambda x, y: scipy.signal.fftconvolve(x[:, 0], x[:25, 1]),
    lambda x, y: scipy.integrate.trapezoid(x, axis=0),
    lambda x, y: decomposition.PCA(2, svd_solver="full").fit_transform(x),
    lambda x, y: discriminant_analysis.LinearDiscriminantAnalysis().fit(x, y).predict(x),
    lambda x, y: preprocessing.MinMaxScaler().fit_transform(x),
    lambda x, y: metrics.pairwise.rbf_kernel(x),
):
    result = client(lp.asarray(table), lp.asarray(labels))
    assert isinstance(result, lp.ndarray)
    np.testing.assert_allclose(result.asnumpy(), client(table, labels), atol=1e-12)
"""


def test_scipy_and_scikit_learn_compute_on_the_device(tmp_path):
    result = run_script(tmp_path, CLIENTS, SCIPY_ARRAY_API="1", LAPILLI_DEVICE="cpu")
    assert result.returncode == 0, result.stderr
