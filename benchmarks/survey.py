"""Times every operation beside the fastest peer that does the same job, and prints one table.

    python benchmarks/survey.py [PATTERN] [--chart FILE]

The contenders take turns, and each keeps its best round. PATTERN picks rows by regular expression.
"""

import argparse
import re
import time
import warnings
from itertools import chain

import command_cases
import library_cases
from threadpoolctl import threadpool_info, threadpool_limits
from workloads import Case, Contenders

import gmmrs

ROUNDS, ROUND_SECONDS, MOST_SECONDS = 5, 0.04, 3.0


def all_cases() -> list[Case]:
    return list(chain(library_cases.cases(), command_cases.cases()))


def race(contenders: Contenders) -> dict[str, float]:
    """The best seconds a call. A contender that has used its time sits out the later rounds."""
    best, used = dict.fromkeys(contenders, float("inf")), dict.fromkeys(contenders, 0.0)
    for _ in range(ROUNDS):
        for name in [name for name in contenders if used[name] < MOST_SECONDS]:
            # The threads of BLAS and XLA go on spinning for a while after a call.
            time.sleep(0.02)
            start, calls = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < ROUND_SECONDS:
                contenders[name]()
                calls += 1
            best[name], used[name] = min(best[name], elapsed / calls), used[name] + elapsed
    return best


def shown(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def draw(ratios: list[tuple[str, float]], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7, 3), layout="constrained")
    ax = figure.subplots()
    ax.scatter(
        [ratio for _, ratio in ratios], [peer for peer, _ in ratios], alpha=0.5, linewidths=0
    )
    ax.axvline(1, color="black", linewidth=0.8)
    ax.axvline(2, color="grey", linewidth=0.8, linestyle="--")
    ax.set(xscale="log", xlabel="times as fast as the fastest peer; one dot for each row")
    ax.set_xticks(ticks := [1, 2, 4, 10, 30, 100], [f"{tick}×" for tick in ticks])
    ax.margins(y=0.12)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--chart", metavar="FILE")
    settings, ratios = parser.parse_args(), []
    warnings.simplefilter("ignore")
    kernels = ", ".join(
        {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    )
    print(
        f"{gmmrs.get_num_threads()} threads; gmmrs on {gmmrs.simd_level()}, OpenBLAS on {kernels}\n"
    )
    print("| Interface | Job | Shape | gmmrs | Fastest peer | Ratio |\n|---|---|---|--:|--:|--:|")
    for case in all_cases():
        if re.search(settings.pattern, str(case)):
            with threadpool_limits(1):
                times = race(case.contenders())
            ours, peer = times.pop("gmmrs"), min(times, key=times.__getitem__)
            ratios.append((peer, times[peer] / ours))
            cells = [
                *case[:3],
                shown(ours),
                f"{peer} {shown(times[peer])}",
                f"{ratios[-1][1]:.1f}×",
            ]
            print("|", " | ".join(cells), "|", flush=True)
    if settings.chart:
        draw(ratios, settings.chart)


if __name__ == "__main__":
    main()
