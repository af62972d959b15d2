"""Users' functions: the Node worker, its bridge, and the staging of what they return."""
