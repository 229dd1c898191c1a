"""Times every operation beside the fastest peer that does the same job, and prints one table.

    python benchmarks/survey.py [PATTERN | --brief] [--chart FILE]

The contenders take turns, and each keeps its best round. PATTERN picks rows by regular expression,
and --brief the dozen that docs/performance.md shows. Rows under 2× are listed again at the end.
"""

import argparse
import re
import time
import warnings
from itertools import chain
from typing import NamedTuple

import command_cases
import library_cases
import table_cases
from threadpoolctl import threadpool_limits
from workloads import Case, Contenders, heading, shown

ROUNDS = 5
ROUND_SECONDS = 0.04
MOST_SECONDS = 3.0
# The ratio under which a row counts as a weak one.
FLOOR = 2.0
BRIEF = [
    "(log_likelihood|accumulate) 120,000×39 K=(512 diag|32 full)",
    "accumulate 60,000×39 K=512 diag f64",
    "accumulate 3,000,001×2 ",
    "accumulate 150×4 ",
    "log_likelihood 1×60 ",
    "predict 50,000×39 ",
    "score_samples 1,000,003×5 ",
    "command score 2,000,000×39 ",
    "gmm-global-acc-stats",
]


def all_cases() -> list[Case]:
    return list(chain(library_cases.cases(), command_cases.cases(), table_cases.cases()))


def race(contenders: Contenders) -> dict[str, float]:
    """The best seconds a call. A contender that has used its time sits out the later rounds."""
    best = dict.fromkeys(contenders, float("inf"))
    used = dict.fromkeys(contenders, 0.0)
    for _ in range(ROUNDS):
        for name in [name for name in contenders if used[name] < MOST_SECONDS]:
            # The threads of BLAS and XLA go on spinning for a while after a call.
            time.sleep(0.02)
            start = time.perf_counter()
            calls = 0
            while (elapsed := time.perf_counter() - start) < ROUND_SECONDS:
                contenders[name]()
                calls += 1
            best[name] = min(best[name], elapsed / calls)
            used[name] += elapsed
    return best


class Result(NamedTuple):
    case: Case
    seconds: float
    peer: str
    peer_seconds: float

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds

    def __str__(self) -> str:
        peer = f"{self.peer} {shown(self.peer_seconds)}"
        cells = [*self.case[:3], shown(self.seconds), peer, f"{self.ratio:.1f}×"]
        return f"| {' | '.join(cells)} |"


def measure(case: Case) -> Result:
    with threadpool_limits(1):
        times = race(case.contenders())
    ours = times.pop("gmmrs")
    peer = min(times, key=times.__getitem__)
    return Result(case, ours, peer, times[peer])


def draw(results: list[Result], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7, 3), layout="constrained")
    ax = figure.subplots()
    ratios = [result.ratio for result in results]
    ax.scatter(ratios, [result.peer for result in results], alpha=0.5, linewidths=0)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.axvline(FLOOR, color="grey", linewidth=0.8, linestyle="--")
    ax.set(xscale="log", xlabel="times as fast as the fastest peer; one dot for each row")
    ticks = [1, 2, 4, 10, 30, 100]
    ax.set_xticks(ticks, [f"{tick}×" for tick in ticks])
    ax.margins(y=0.12)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--brief", action="store_true")
    parser.add_argument("--chart", metavar="FILE")
    settings = parser.parse_args()
    pattern = "|".join(BRIEF) if settings.brief else settings.pattern
    warnings.simplefilter("ignore")
    header = "| Interface | Job | Shape | gmmrs | Fastest peer | Ratio |\n|---|---|---|--:|--:|--:|"
    print(heading(), header, sep="\n")
    results = []
    for case in all_cases():
        if re.search(pattern, str(case)):
            results.append(measure(case))
            print(results[-1], flush=True)
    weak = [result for result in results if result.ratio < FLOOR]
    if weak:
        weak.sort(key=lambda result: result.ratio)
        print(f"\nUnder {FLOOR:g}×:\n", header, *weak, sep="\n")
    if settings.chart:
        draw(results, settings.chart)


if __name__ == "__main__":
    main()
