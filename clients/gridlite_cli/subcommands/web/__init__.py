"""`gridlite web`: starts the web server, and manages logins to it."""
