"""Runs code that was written for Pillow, torchvision and OpenCV on the native core, and gives the same bytes."""
