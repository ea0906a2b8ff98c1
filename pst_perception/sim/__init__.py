"""Simulated people, rooms, streets and sensors. World axes have z up and the floor at 0."""
