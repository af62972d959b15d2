"""Users' functions: the Node worker and its bridge."""
