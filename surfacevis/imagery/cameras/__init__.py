"""What cameras and GPS loggers record: video, its telemetry, track files, and clocks that disagree."""
