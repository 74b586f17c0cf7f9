"""/memory and the buttons, written once for all platforms. They need no model."""
