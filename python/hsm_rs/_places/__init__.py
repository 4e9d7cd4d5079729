"""Where in an image: the evidence for a class, and windows over a large picture."""
