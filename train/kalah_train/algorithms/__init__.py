"""Our own trainers. Each is a user of `kalah_train.runs`, as yours would be."""
