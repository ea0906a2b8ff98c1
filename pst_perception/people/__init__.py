"""Finding people in a frame, following them, and bringing them into an action network's axes."""
