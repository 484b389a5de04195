"""One copy of what every user may see, so that many open pages cost the master no more than one."""
