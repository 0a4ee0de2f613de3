"""From a bundle's results to their copies for other tools: Markdown, CSV, JUnit, GSN."""
