"""What a step declares, what it is lent, and what it counts. The runner and the steps know each other only by this."""
