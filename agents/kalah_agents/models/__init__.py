"""What predicts moves and values: the `Model` protocol, encodings, networks and weights files."""
