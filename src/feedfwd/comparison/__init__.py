"""The families side by side, on the same rows and within one time limit."""
