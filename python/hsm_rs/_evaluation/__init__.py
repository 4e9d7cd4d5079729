"""Measuring pipelines: metrics, protocols, reports and the published tables."""
