"""Compiled code: the kernel cache, SIMD values and the thread pool. Nothing here knows the mathematics."""
