"""From images to region features: describe, code, pool and normalise."""
