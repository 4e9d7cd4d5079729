"""Indexes of image files: searching by image, adding and removing, and near-duplicates."""
