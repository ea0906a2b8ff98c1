"""Simulated people, rooms and depth cameras. World axes have z up and the floor at 0."""
