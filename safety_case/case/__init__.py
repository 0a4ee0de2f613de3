"""From a YAML file to a typed, validated case."""
