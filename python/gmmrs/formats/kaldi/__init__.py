"""Kaldi's tokens, values and archives, in binary and text."""
