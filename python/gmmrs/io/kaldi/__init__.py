"""Kaldi's models, accumulators and archives, in binary and text."""
