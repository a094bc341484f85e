"""scikit-learn's interface: validate, encode, call a recipe."""
