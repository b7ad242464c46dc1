"""Streams: their words, the methods that turn words into samples, and positions in them."""
