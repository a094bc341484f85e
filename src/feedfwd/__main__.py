"""`python -m feedfwd`."""

from feedfwd.cli import run

if __name__ == "__main__":
    run()
