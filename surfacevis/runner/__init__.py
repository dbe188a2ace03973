"""The workspace, fingerprints, locks and executors. Nothing here knows about roads or photos."""
