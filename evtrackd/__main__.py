import sys

from evtrackd.cli.main import main

sys.exit(main())
