"""Grid Engine's text: configuration objects and accounting records."""
