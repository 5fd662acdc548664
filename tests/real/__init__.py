"""omni on real model servers. `make test-real` installs them and runs chat_servers.py."""
