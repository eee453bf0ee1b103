"""The crash run: a daemon with a store is killed under load, and judged from outside it.

traffic.py has the clients and the upstreams, which tell records.py what they saw, and run.py does
the killing. syncs.py covers what a kill cannot show, and planted.py shows that each check can fail.
"""
