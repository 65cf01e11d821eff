"""Triton Inference Server's Python backend with torchvision, as a peer."""
