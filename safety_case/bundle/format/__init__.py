"""The files of a bundle, and the frozen models of what each holds."""
