"""From an event to a committed turn, and whatever else falls due."""
