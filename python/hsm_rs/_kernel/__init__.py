"""Additive kernels over regions, their feature maps, and the relationship matrix R."""
