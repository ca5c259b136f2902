"""The solution of a loop: from routes and a timetable to a pipeline with its places, waits and events.

Every search makes a `Timetable`. Its lifetimes give the places and the values that may share bytes
(`places.py`). The addresses then give the waits (`handover.py`, `ordering.py`), and each wait gets the first
events that are sure to be clear (`events.py`).
"""
