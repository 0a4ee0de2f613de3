"""The built-in networks, in their forms for 32 x 32 images."""
