"""A toy study: the class whose mean colour is nearest."""
