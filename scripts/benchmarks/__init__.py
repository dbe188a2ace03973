"""Every speed figure in the docs, beside its peer. Run: python -m scripts.benchmarks"""
