"""Whole models: ready pipelines, and training and applying them on data sets."""
