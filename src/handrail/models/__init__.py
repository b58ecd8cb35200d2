"""Networks, model folders, data sets and training."""
