"""What the pothole, roof and skeleton models share: pictures in, one mask out."""
