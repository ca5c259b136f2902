"""The solution of a loop: from routes and a timetable to a pipeline with its places, waits and events."""
