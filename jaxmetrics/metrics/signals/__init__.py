"""Similarity of images, sound and features."""
