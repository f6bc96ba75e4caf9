"""The code that both targets of the kernels share: CUDA in `gpu`, and the CPU in `native`."""
