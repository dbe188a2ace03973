"""Local stand-ins for outside services, on real HTTP."""
