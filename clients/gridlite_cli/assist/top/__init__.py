"""`gridlite top`."""
