"""`convert`: the routes from a saved model to another format, and comparing the two."""
