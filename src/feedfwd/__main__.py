"""`python -m feedfwd`."""

import sys

from feedfwd.cli import main

if __name__ == "__main__":
    sys.exit(main())
