"""What the estimators share: input checks, the scikit-learn protocol and base classes."""
