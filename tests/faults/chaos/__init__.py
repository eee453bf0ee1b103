"""The chaos run: faulty traffic through a real daemon, judged from outside it.

plan.py decides each request, clients.py sends it and servers.py mistreats it. Both tell ledger.py
what they saw. run.py holds it all together, and planted.py shows that each check can fail.

Clients and servers share one event loop. So they share a clock and need no locks, and a request
costs a fraction of what it would with a thread for each connection.
"""
