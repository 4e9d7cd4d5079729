"""Decoding image files of every kind, for `hsm_rs.io.images`."""
