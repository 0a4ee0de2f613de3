"""Turns stored images into the pixels that a network takes, and decodes each only once.

A `Reader` gives the images of a source as `Picture` arrays, the one form that `pictures` and
`depth` bring every file and array to. `preprocessing` resizes and crops a picture for a network,
with `resampling` for large ones, and `resemblance` sketches it for the search for near copies. A
`Decoder` runs both over a whole set and keeps the results in the cache, through `store`. `ImageSet`
is what other packages hold: the samples of a set, with its pixels on demand.
"""
