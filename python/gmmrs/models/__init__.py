"""The mixtures, their statistics, and the update that leads from one to the next."""

# Importing each class registers it with `Gmm`. Pickles from 0.1.0 look for two of them here.
from .complex import ComplexGmm
from .gmm import DiagGmm, FullGmm

__all__ = ["ComplexGmm", "DiagGmm", "FullGmm"]
