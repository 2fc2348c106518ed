"""What scripts/demo can play. A scene fills a folder, and returns the decoder's inputs in it."""
