"""`explore.html`: an outlook and the tuning scores go in, and one offline page comes out."""
