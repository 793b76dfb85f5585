"""What both trainers share: settings, the run folder, and watching a run."""
