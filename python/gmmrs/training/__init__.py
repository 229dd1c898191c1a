"""Fitting: the trainer, online EM, checkpoints, and passes over the data."""
