"""The pieces of self-play, for our trainers and for yours."""
