"""The mixtures, their statistics, and the update that leads from one to the next."""

# Pickles from 0.1.0 look for these two here.
from .gmm import DiagGmm as DiagGmm
from .gmm import FullGmm as FullGmm
