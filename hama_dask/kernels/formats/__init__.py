"""Lossless local formats, each a :class:`~.piece.Piece`."""
