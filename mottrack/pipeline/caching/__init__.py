"""The cache, its keys, and the stages whose results it keeps."""
