"""The labels of scenes: masks and boxes, read from their files and matched to the images."""
