"""The codec between Kaldi's files and our models and statistics."""
