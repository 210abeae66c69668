"""How the default Bayes classifier chooses its classes' kernels."""
