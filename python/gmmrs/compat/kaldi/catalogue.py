"""Each program's name, operands and options. Listing them imports no NumPy."""

from .options import Program

_BINARY = {"binary": True}
_STARVATION = {"min-gaussian-weight": 1e-5, "remove-low-count-gaussians": True}
_ML = {**_BINARY, **_STARVATION, "min-gaussian-occupancy": 10.0, "min-variance": 0.001}
_FULL_ML = {
    **_BINARY,
    **_STARVATION,
    "min-gaussian-occupancy": 100.0,
    "variance-floor": 0.001,
    "max-condition": 1e4,
}
_SPLIT = {"mix-up": 0, "perturb-factor": 0.01}
_MIX = {**_SPLIT, "mix-down": 0, "power": 0.2, "min-count": 20.0}
_AM_UPDATE = {**_BINARY, "update-flags": "mvwt", "write-occs": "", "share-for-pdfs": False}
_MAP = {"mean-tau": 10.0, "variance-tau": 50.0, "weight-tau": 10.0, "transition-tau": 5.0}
_GROWTH = {"num-gauss": 100, "num-gauss-init": 0, "num-iters": 50, "num-frames": 200_000}

# fmt: off
_OF_EITHER_KIND = {
    "gmm-global-acc-stats": Program(
        "Accumulate statistics for one mixture", "mixtures.accumulate", "model feats acc-out",
        {**_BINARY, "update-flags": "mvw", "gselect": "", "weights": ""}),
    "gmm-global-sum-accs": Program(
        "Add up accumulators of one mixture", "mixtures.sum_accs", "acc-out acc-in...", _BINARY),
    "gmm-global-est": Program(
        "Update a mixture by maximum likelihood", "mixtures.estimate", "model acc model-out",
        {**_ML, **_SPLIT, "update-flags": "mvw"}),
    "gmm-global-copy": Program("Copy a mixture", "mixtures.copy", "model model-out", _BINARY),
    "gmm-global-info": Program("Print the sizes of a mixture", "mixtures.info", "model", {}),
    "gmm-global-get-frame-likes": Program(
        "Write the log-likelihood of each frame", "scoring.frame_likes", "model feats likes-out",
        {"gselect": "", "average": False}),
    "gmm-gselect": Program(
        "List the best components of each frame", "scoring.gselect", "model feats gselect-out",
        {"n": 50, "gselect": "", "write-likes": ""}),
    "gmm-global-gselect-to-post": Program(
        "Write posteriors within each frame's list", "scoring.gselect_to_post",
        "model feats gselect post-out", {"min-post": 0.0}),
}
PROGRAMS = {
    **_OF_EITHER_KIND,
    **{f"f{name}": program._replace(full=True) for name, program in _OF_EITHER_KIND.items()},
    "gmm-global-to-fgmm": Program(
        "Give a diagonal mixture full covariances", "mixtures.convert", "model model-out", _BINARY),
    "fgmm-global-to-gmm": Program(
        "Drop a mixture's correlations", "mixtures.convert", "model model-out", _BINARY, full=True),
    "gmm-global-init-from-feats": Program(
        "Grow a diagonal mixture from features", "mixtures.initialise", "feats model-out",
        {**_ML, **_GROWTH, "srand": 0, "num-threads": 4}),
    "gmm-global-get-post": Program(
        "Write the largest posteriors of each frame", "scoring.get_post", "model feats post-out",
        {"n": 50, "min-post": 0.0}),
    "fgmm-global-acc-stats-post": Program(
        "Accumulate full statistics from posteriors", "mixtures.accumulate_posteriors",
        "posteriors number-of-gaussians feats acc-out",
        {**_BINARY, "update-flags": "mvw", "weights": ""}, full=True),
    "gmm-info": Program("Print the sizes of an acoustic model", "acoustic.info", "mdl", {}),
    "gmm-copy": Program(
        "Copy an acoustic model", "acoustic.copy", "mdl mdl-out",
        {**_BINARY, "copy-tm": True, "copy-am": True}),
    "gmm-compute-likes": Program(
        "Score each frame under each pdf", "acoustic.compute_likes", "mdl feats likes-out", {}),
    "gmm-acc-stats-ali": Program(
        "Accumulate statistics from alignments", "acoustic.accumulate_alignments",
        "mdl feats alignments acc-out", _BINARY),
    "gmm-acc-stats": Program(
        "Accumulate statistics from posteriors", "acoustic.accumulate_posteriors",
        "mdl feats posteriors acc-out", {**_BINARY, "update-flags": "mvwt"}),
    "gmm-sum-accs": Program(
        "Add up accumulators of an acoustic model", "acoustic.sum_accs", "acc-out acc-in...",
        _BINARY),
    "gmm-est": Program(
        "Update an acoustic model by maximum likelihood", "acoustic.estimate", "mdl acc mdl-out",
        {**_ML, **_AM_UPDATE, **_MIX, "transition-floor": 0.01, "transition-min-count": 5.0}),
    "gmm-est-map": Program(
        "Update an acoustic model by MAP", "acoustic.estimate_map", "mdl acc mdl-out",
        {**_AM_UPDATE, **_MAP}),
    "gmm-mixup": Program(
        "Change an acoustic model's number of Gaussians", "acoustic.mixup", "mdl occs mdl-out",
        {**_BINARY, **_MIX}),
}
# fmt: on
PROGRAMS["fgmm-global-est"] = PROGRAMS["fgmm-global-est"]._replace(
    options={**_FULL_ML, **_SPLIT, "update-flags": "mvw"}
)

#: The programs whose usual call is too short to repay Python's start-up. docs/kaldi.md has times.
BRIEF = frozenset(PROGRAMS) - {
    "gmm-global-init-from-feats",
    "gmm-compute-likes",
    "gmm-gselect",
    "gmm-global-acc-stats",
    "gmm-global-get-frame-likes",
    "fgmm-gselect",
    "fgmm-global-acc-stats",
    "fgmm-global-get-frame-likes",
}
