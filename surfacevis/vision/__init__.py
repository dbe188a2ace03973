"""The image models. This is the only package that imports torch, and this file imports nothing."""
