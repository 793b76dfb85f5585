"""Playing and watching games: in Jupyter, in the terminal and as a GIF."""
