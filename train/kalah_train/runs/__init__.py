"""The public `Trainer`, its settings, the loop around it and the run folder."""
