"""How a sample is put to a model, and how the calls are read from its answer."""
