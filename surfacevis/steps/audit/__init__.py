"""The bias check: people label a random share of what the filter discarded, which shows what it costs each class."""
