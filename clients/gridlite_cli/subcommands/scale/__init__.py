"""`gridlite scale`: pools of hosts that come and go, and what runs on each such host."""
