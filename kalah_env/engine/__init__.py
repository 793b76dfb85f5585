"""The compiled engine. Internal: kernels trust their arguments, so callers check them first."""
