"""Races einloom against PyTorch, CuPy and cuTENSOR on a GPU."""
