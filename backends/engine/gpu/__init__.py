"""Triton kernels for CUDA, and the code that feeds them. Other devices and shapes use torch operators."""
