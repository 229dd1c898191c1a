"""The survey's cases under pytest-benchmark: pytest benchmarks -k "accumulate and K=512"."""

import pytest
from survey import all_cases
from threadpoolctl import threadpool_limits


@pytest.mark.parametrize("peer", [0, 1, 2], ids=["gmmrs", "peer", "second-peer"])
@pytest.mark.parametrize("case", all_cases(), ids=str)
def test_speed(case, peer, benchmark):
    contenders = list(case.contenders().items())
    if peer >= len(contenders):
        pytest.skip("this job has one peer")
    name, call = contenders[peer]
    benchmark.group, benchmark.name = str(case), name
    with threadpool_limits(1):
        call()
        benchmark(call)
