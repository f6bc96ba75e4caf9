"""What the two targets of the kernels share: CUDA in `gpu`, and the CPU in `native`."""
