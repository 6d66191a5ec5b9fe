import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_array_equal

from support import METHODS, bowl, solve

each_sampling = pytest.mark.parametrize("sampling", ["replacement", "shuffle", "cyclic"])


def stream(N, method="sgd", **fields):
    seen = []
    out = solve(
        bowl(N=N, pgfun=lambda x, idx: seen.append(idx) or 0 * x), method, log_every=1e6, **fields
    )
    assert {(idx.shape, idx.dtype.kind) for idx in seen} == {((out.options.batchsize,), "i")}
    return np.concatenate(seen)


@each_sampling
@pytest.mark.parametrize("N", [7, 20_000])
def test_one_stream_whatever_the_method_batch_or_length(sampling, N):
    whole = stream(N, sampling=sampling, batchsize=50_000, maxit=2)
    for method, batchsize in zip(METHODS, [1, 13, 999, 16_384, 30_000], strict=True):
        part = stream(
            N, method, sampling=sampling, batchsize=batchsize, maxit=min(200, 10**5 // batchsize)
        )
        assert_array_equal(part, whole[: part.size])


@pytest.mark.parametrize("N", [1, 23, 20_000])
def test_what_each_sampling_gives(N):
    def epochs(sampling):
        return stream(N, sampling=sampling, batchsize=3 * N, maxit=10).reshape(30, N)

    assert_array_equal(epochs("cyclic"), np.tile(np.arange(N), (30, 1)))
    assert_array_equal(np.sort(epochs("shuffle")), epochs("cyclic"))
    if N > 1:
        assert len(np.unique(epochs("shuffle"), axis=0)) == 30
        counts = np.bincount(epochs("replacement").ravel(), minlength=N)
        assert counts.size == N
        assert 0.001 < scipy.stats.chisquare(counts).pvalue < 0.999


def test_a_run_draws_one_seed():
    rng, twin = np.random.default_rng(5), np.random.default_rng(5)
    first, second = (stream(1000, rng=rng, maxit=50) for _ in range(2))
    assert_array_equal(first, stream(1000, rng=5, maxit=50))
    assert not np.array_equal(first, second)
    assert rng.random() == twin.random(3)[-1]
    assert not np.array_equal(*(stream(1000, rng=None, maxit=5) for _ in range(2)))
