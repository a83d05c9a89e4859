"""The cases that `check_bodies.py` renders, and what it expects of them."""
