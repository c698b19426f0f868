"""All hand-written LLVM IR. Each piece has a plain twin in `tests/simd`."""
