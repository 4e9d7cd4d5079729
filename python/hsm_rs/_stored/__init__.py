"""Features that are read where they lie, in a mapped file, and how such files are written."""
