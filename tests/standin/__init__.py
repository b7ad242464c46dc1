"""A stand-in for CuPy that runs the real kernels on the CPU, and is as strict as a GPU.

Work waits on its stream until something waits for it, so a missing wait reads poison. A kernel
that is handed host memory, freed memory or another device's memory fails. The approximate
instructions err by as much as the hardware may.
"""
