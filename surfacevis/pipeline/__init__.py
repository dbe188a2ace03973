"""The plan of a version, running it, and its status. It knows steps only through their declarations."""
