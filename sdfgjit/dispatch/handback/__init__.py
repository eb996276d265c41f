"""Hands calls back to Python where that is quicker, and tells the user what has kept a call slow.

referee     watches the first calls of a function, and decides who runs the next
contests    the times of compiled code and of Python for calls of one size
border      what a function's callbacks have cost
exactness   whether Python gives the very bits that a program does
tiny        functions that do less than their guards
budget      when a function has compiled too often
"""
