"""Acoustic models, GMM-HMMs, speaker verification, trajectories and masks."""
