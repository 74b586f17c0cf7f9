"""Times every feature through the installed command. docs/performance.md has the method."""
