"""From a YAML case file to a validated `Case`, or to every problem with its line."""
