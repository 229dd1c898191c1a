"""The bytes of gmmrs's and other programs' files. Nothing here knows a model."""
