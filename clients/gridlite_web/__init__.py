"""`gridlite web`: the HTTP API and the page. It is a client of the master, like any command.

What all users may see comes from one copy of the cluster's state (`live`). Everything else is done
by a process that runs as the user who asks (`users`, `operations`), so the kernel names them.

May import `gridlite_api` and `gridlite`, and no daemon or command.
"""
