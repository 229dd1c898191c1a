"""Draws the README's picture: python examples/draw_fit.py docs/images/fit.png"""

import sys

import matplotlib.pyplot as plt

from gmmrs import FullGmm, Trainer, plot

truth = FullGmm(
    weights=[0.35, 0.3, 0.2, 0.15],
    means=[[-3.5, 0.5], [0.5, -1.5], [1.5, 2.5], [5.5, 0.0]],
    covariances=[
        [[1.0, 0.7], [0.7, 1.2]],
        [[1.8, -0.4], [-0.4, 0.4]],
        [[0.9, 0.2], [0.2, 0.4]],
        [[0.3, -0.2], [-0.2, 1.3]],
    ],
)
rows = truth.sample(3000, seed=0)
gmm = Trainer(range(1, 9), covariance="full").fit(rows)

figure, axes = plt.subplots(1, 3, figsize=(10, 2.8), layout="constrained")
plot.ellipses(gmm, rows, ax=axes[0])
plot.histogram(gmm, rows, column=0, ax=axes[1]).get_legend().remove()
plot.bic(gmm, ax=axes[2])
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "fit.png", dpi=90)
