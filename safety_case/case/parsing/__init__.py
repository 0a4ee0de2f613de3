"""From YAML to plain values with their lines, with presets and ranges written out."""
