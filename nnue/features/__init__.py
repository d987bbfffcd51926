"""A net's inputs and output buckets, as lookup tables. pieces, threats, pairs and boards are the kinds of input."""
