"""The scaler: starts and stops the hosts of pools. It is a client, and keeps no state.

`policy` decides, `scaler` carries that out, and `providers` know Slurm, Kubernetes and commands.

May import `gridlite_api` and `gridlite`, and no daemon or command.
"""
