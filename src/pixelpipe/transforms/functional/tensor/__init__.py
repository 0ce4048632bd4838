"""Kernels for tensors of shape ...×C×H×W, on any device. Geometry also serves masks, of shape ...×H×W."""
