"""Follows what a traced function reads and writes outside its own arguments.

As each Python function starts during a trace, the names in its code say what it can reach. Every
such place gets a guard, which the extension module checks on each call. NumPy arrays, and numbers
that have been seen to change, are swapped for traced values meanwhile, and so become inputs. After
the trace everything is put back, and what the code had changed is changed again after each call.

mentions.py reads the code, policy.py says whose code is followed, walk.py finds the places,
guards.py and changes.py make use of them, and watch.py runs a function under all that.
"""

from mindc.flow._outside import text
from mindc.flow._outside.policy import Unwatched

text.install()

__all__ = ["Unwatched"]
