"""Files in and out: images, data sets, features and models."""
