"""Scenes drawn from a seed, whose truth is known, and a judge of probe-decode's answers on them.

network.py is what really happened, draw.py makes that up from a seed, sources.py writes what the probes, agents and
switches would have recorded, and judge.py compares the answers with the truth.
"""
