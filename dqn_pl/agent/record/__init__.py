"""An agent's game as a video or a figure."""
