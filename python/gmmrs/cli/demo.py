"""`gmmrs demo`."""

import time

import click

import gmmrs

COMPONENTS = 64
FEATURES = 39
ROWS = 200_000


@click.command()
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def demo(seed: int) -> None:
    """Train on generated data, and report fit and speed.

    \b
    Example:
      gmmrs demo
    """
    import numpy as np

    random = np.random.default_rng(seed)
    truth = gmmrs.DiagGmm(
        random.dirichlet(np.full(COMPONENTS, 5.0)),
        random.normal(0.0, 0.7, (COMPONENTS, FEATURES)),
        random.uniform(0.5, 1.5, (COMPONENTS, FEATURES)),
    )
    train, test = np.split(truth.sample(2 * ROWS, seed).astype(np.float32), 2)
    click.echo(
        f"gmmrs {gmmrs.__version__}, {gmmrs.simd_level()}, {gmmrs.get_num_threads()} threads"
    )
    click.echo(f"Data      {ROWS:,} rows of {FEATURES} columns, from {COMPONENTS} Gaussians")

    started = time.perf_counter()
    gmm = gmmrs.Trainer(COMPONENTS, seed=seed).fit(train)
    fitted = time.perf_counter()
    scores = gmm.log_likelihood(test)
    scored = time.perf_counter()

    click.echo(f"Training  {fitted - started:.2f} s")
    click.echo(f"Scoring   {ROWS / (scored - fitted):,.0f} rows a second")
    click.echo(
        f"Fit       held-out log-likelihood {scores.mean(dtype=float):.3f} per row; "
        f"the true model gives {truth.log_likelihood(test).mean(dtype=float):.3f}"
    )
