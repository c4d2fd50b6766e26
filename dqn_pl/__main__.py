import os
import sys

if __name__ == "__main__":
    # The working folder may be a stranger's. A command that is to run the user's code puts it back.
    if sys.path[0] == os.getcwd():
        del sys.path[0]

    from dqn_pl.cli import main

    sys.exit(main())
