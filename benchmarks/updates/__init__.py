"""Updates, look-alikes and rewordings: a labelled set, and the fit of the guesses."""
