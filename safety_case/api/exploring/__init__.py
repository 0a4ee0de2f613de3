"""`explore`: a case goes in, and a ranking of its candidates on tuning data comes out."""
