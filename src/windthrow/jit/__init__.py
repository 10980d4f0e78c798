"""Just-in-time compilation: the kernel decorators, their disk cache, raw pointers and SIMD vectors."""
