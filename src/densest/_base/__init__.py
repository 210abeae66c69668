"""What the estimators share: parameters, pickling, scikit-learn's hooks and the common methods."""
