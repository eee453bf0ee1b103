"""The interface of the first release, which every later one keeps.

A probe uses the programs as a user would, and returns what it saw. The files in seen/ are what the
probes saw of the first release, and conf/ holds its examples. scenarios/test_released.py runs the
same probes on today's build, which may show more but nothing less.
"""
