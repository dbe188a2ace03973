"""The labelling page: a small web application on loopback, which writes straight to the ledger."""
