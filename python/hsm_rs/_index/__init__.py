"""Search for the most similar images: by the exact kernel, or among short codes."""
