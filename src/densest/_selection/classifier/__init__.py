"""What the classifiers choose from labelled rows."""
