import sys

from omni_client.launcher import main

sys.exit(main())
