"""Triton kernels for CUDA. Other devices and shapes use torch's operators."""
