import pytest

from urlseen_service.cli.loadtest.rates import Rate, fewest_probes


# The bounds are quantiles of the beta distribution, taken from SciPy.
@pytest.mark.parametrize(
    ("wrong", "asked", "low", "high"),
    [
        (0, 1, 0, 0.995),
        (1, 1, 0.005, 1),
        (0, 1_000, 0, 0.0052843),
        (1, 100_000, 5.0125e-08, 7.4299e-05),
        (5, 10, 0.12831, 0.87169),
        (293, 1_000_000, 0.00025079, 0.00034003),
        (500000, 1_000_000, 0.49871, 0.50129),
        (1000, 1_000, 0.99472, 1),
        (7, 1_000_000_000, 2.0373e-09, 1.7134e-08),
    ],
)
def test_the_interval_is_exact(wrong, asked, low, high):
    rate = Rate.of(wrong, asked)
    assert (rate.low, rate.high) == pytest.approx((low, high), rel=1e-3, abs=1e-15)


@pytest.mark.parametrize(
    ("wrong", "asked", "promised", "verdict"),
    [
        (300, 10**6, 1e-3, "kept"),
        (1010, 10**6, 1e-3, "inconclusive"),
        (1200, 10**6, 1e-3, "broken"),
        (0, 10**6, 1e-6, "inconclusive"),
        (1, 10**5, 1e-6, "inconclusive"),
    ],
)
def test_verdicts(wrong, asked, promised, verdict):
    assert Rate.of(wrong, asked).verdict(promised) == verdict


def test_the_fewest_probes_are_just_enough():
    fewest = fewest_probes(1e-3)
    assert [Rate.of(0, asked).verdict(1e-3) for asked in (fewest - 1, fewest)] == ["inconclusive", "kept"]
