"""Images into PyTorch models: fast, exact and repeatable."""

__version__ = "0.1.0"
