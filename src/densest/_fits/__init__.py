"""What `fit` builds: one frozen object for each model, which answers calls on checked arguments."""
