"""How numerical work runs: compiled kernels, a thread pool above them, progress and Ctrl-C."""

from arviz_multimodal._runtime.kernels import Array, inlined, kernel, subroutine, summing_kernel
from arviz_multimodal._runtime.workers import Result, Workers, blocks, serial_blas

__all__ = [
    "Array",
    "Result",
    "Workers",
    "blocks",
    "inlined",
    "kernel",
    "serial_blas",
    "subroutine",
    "summing_kernel",
]
