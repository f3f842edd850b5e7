"""The fitted parts of a model, as data, and the functions that apply them."""
